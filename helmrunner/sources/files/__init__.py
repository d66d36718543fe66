"""Selecting, packing and unpacking a source's files."""
