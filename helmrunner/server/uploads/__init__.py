"""Previews of local files that a caller uploads."""
