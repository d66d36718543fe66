"""The source and the version of the chart that a HelmRelease uses."""
