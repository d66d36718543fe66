"""Dry runs of an install or an upgrade."""
