"""Pulls charts and artifacts from OCI registries, and verifies their signatures."""
