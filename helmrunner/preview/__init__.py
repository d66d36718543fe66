"""Rendering and diffing a change before it is released. Nothing here writes to a cluster."""
