"""Giving OpenSSL a private key that is held in memory."""

import os
import ssl
import sys
import tempfile


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    # OpenSSL reads keys from files only. On Linux that file need never reach a disk.
    pem = certificate + b"\n" + key
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(pem)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password=b"")
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            context.load_cert_chain(file.name, password=b"")
