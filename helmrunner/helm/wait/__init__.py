"""Waiting for a revision's objects to be ready."""
