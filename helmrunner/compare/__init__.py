"""Compares a release's desired objects with the live ones."""
