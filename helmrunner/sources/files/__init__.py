"""Selects, packs and unpacks a source's files."""
