"""A Helm release controller that runs Flux's HelmRelease objects."""

from helmrunner._compat import importer as _importer

_importer.install()
