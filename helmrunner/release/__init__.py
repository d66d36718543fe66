"""Decisions about a release. Nothing here does I/O."""
