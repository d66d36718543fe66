"""Drift detection and correction."""
