"""Renders and diffs a change before it is released. Nothing here writes to a cluster."""
