"""Keeps tests, and the cloud SDKs in them, away from every address but loopback."""

import ipaddress
import os
import socket
import sys
from pathlib import Path

import pytest

_CLOUD_VARIABLES = (
    *("AWS_", "AZURE_", "BOTO_", "CLOUDSDK_", "GCE_", "GCLOUD_", "GOOGLE_"),
    *("IDENTITY_", "IMDS_", "MSAL_", "MSI_"),
)
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")

# A bound socket that never listens refuses connections, and keeps others from taking its port.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
CLOSED = f"127.0.0.1:{_closed.getsockname()[1]}"

NO_CLOUD = {
    "HELMRUNNER_CLOUD_METADATA": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{CLOSED}",
    "AWS_ENDPOINT_URL": f"http://{CLOSED}",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": CLOSED,
    "GCE_METADATA_IP": CLOSED,
    "CLOUDSDK_CONFIG": os.devnull,
    "AZURE_AUTHORITY_HOST": f"https://{CLOSED}",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{CLOSED}",
    "AZURE_CONFIG_DIR": os.devnull,
}
"""With these, no SDK finds the developer's login or asks a metadata service."""

_guards: list[list[str]] = []


def hide_clouds():
    for name in [name for name in os.environ if name.startswith(_CLOUD_VARIABLES)]:
        del os.environ[name]
    os.environ.update(NO_CLOUD)


class LeftLoopback(RuntimeError):
    """Not an OSError, which the SDKs would retry."""


def guard():
    """From now on, refuses other addresses in this process. Returns the list of refused ones."""
    _guards.append([])
    return _guards[-1]


def _audit(event, arguments):
    if not _guards:
        return
    if event in _LOOK_UPS:
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    try:
        allowed = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        allowed = False
    if not allowed:
        _guards[-1].append(host)
        raise LeftLoopback(f"{event} to {host}")


sys.addaudithook(_audit)


def guarded_environment(folder):
    """Variables that guard a Python child process in the same way."""
    (folder / "sitecustomize.py").write_text(f"import {__name__}\n{__name__}.guard()\n")
    path = os.pathsep.join([str(folder), str(Path(__file__).parents[2])])
    return {"PYTHONPATH": path, "POD_ID": "test"}  # Else kopf looks up the machine's own name.


@pytest.fixture
def only_loopback(monkeypatch):
    """Makes any other connection or name look-up raise, and fails the test if one was tried."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    refused = guard()
    yield refused
    _guards.pop()
    assert not refused
