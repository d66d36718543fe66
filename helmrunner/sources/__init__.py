"""Fetches, verifies and caches the artifacts of Flux's source kinds, as source-controller does."""
