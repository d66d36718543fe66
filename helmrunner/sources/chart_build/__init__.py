"""Builds a chart from a folder of a source."""
