"""Releases of a folder of manifests."""
