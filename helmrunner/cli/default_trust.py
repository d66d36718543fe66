"""Keeps aiohttp from reading the system's certificates for TLS contexts that no command uses."""

import importlib
import os
import sys

_BUNDLE = "SSL_CERT_FILE"


def import_aiohttp_without_it() -> None:
    """Changes the environment for a moment, so no other thread may be at work.

    aiohttp reads the system's bundle twice on import, which takes longer than a whole request.
    Each HTTPS request of a command brings its own context. The controller's notifications do not.
    """
    if "aiohttp" in sys.modules:
        return
    bundle = os.environ.get(_BUNDLE)
    os.environ[_BUNDLE] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if bundle is None:
            del os.environ[_BUNDLE]
        else:
            os.environ[_BUNDLE] = bundle
