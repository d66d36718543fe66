"""HelmRepository sources and their indexes."""
