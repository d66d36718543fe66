"""Passes private keys to OpenSSL and ssh, which read them only from files."""

import contextlib
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with private_file(certificate + b"\n" + key) as path:
        context.load_cert_chain(path, password=b"")


@contextlib.contextmanager
def private_file(content: bytes) -> Iterator[str]:
    """The path of a file that only our user can read. On Linux it never reaches a disk."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            os.fchmod(memory.fileno(), 0o600)
            memory.write(content)
            # The path names our process, because ssh closes the descriptors that it inherits.
            yield f"{Path('/proc/self').resolve()}/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
