"""Fetches and runs external programs within limits, and handles temporary and tar files."""
