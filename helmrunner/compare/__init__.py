"""Comparing what a release should be with what it is."""
