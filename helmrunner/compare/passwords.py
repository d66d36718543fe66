"""The passwords in a release's Secrets. The rules are the masker's."""

from helmrunner.release.masker.passwords import of

__all__ = ["of"]
