"""Talking to the Kubernetes API."""
