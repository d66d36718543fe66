"""Reads a chart's Go templates without running them. No I/O."""
