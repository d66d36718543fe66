"""Previews that have no cluster to ask."""
