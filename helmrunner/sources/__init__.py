"""Fetching, checking and caching charts."""
