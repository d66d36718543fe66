"""The inputs of a reconcile: dependencies, chart and values."""
