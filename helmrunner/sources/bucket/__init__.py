"""Bucket sources."""
