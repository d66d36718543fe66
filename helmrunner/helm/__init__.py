"""Runs Helm actions against a cluster. `runner.HelmRunner` is the entry point."""
