"""Tracking of the live objects of releases, for drift and health."""
