"""Typed models of the custom resources. Nothing here does I/O."""
