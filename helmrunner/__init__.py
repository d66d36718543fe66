"""A Helm release controller that runs Flux's HelmRelease objects."""
