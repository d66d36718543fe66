"""Pulling charts and artifacts from OCI registries, and checking their signatures."""
