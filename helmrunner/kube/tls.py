"""TLS contexts that accept what Go accepts, and private keys for programs that read only files."""

import contextlib
import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def lenient_context(authority: bytes = b"", *, system: bool) -> ssl.SSLContext:
    """Trusts the PEM certificates in `authority`, and with `system` the system's roots too.

    As in Go, an intermediate is an authority, extensions that Python 3.13 demands may be missing,
    and whatever is not a certificate is skipped. Raises `ssl.SSLError` if nothing else is left.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for certificate in _CERTIFICATE.findall(authority):
        with contextlib.suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate.decode())
    if authority and not context.cert_store_stats()["x509"]:
        raise ssl.SSLError(0, "the certificate authority holds no PEM certificate")
    if system:
        context.load_default_certs()
    return context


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
