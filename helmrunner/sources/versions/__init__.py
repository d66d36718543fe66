"""The versions that the source of a release has."""
