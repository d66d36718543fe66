"""TLS contexts that accept what Go accepts, and private keys for programs that read only files."""

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Iterator
from pathlib import Path

from helmrunner.kube import named_pipe

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")
_HASH = re.compile(r"[0-9a-f]{8}\.\d+")
_KEY = re.compile(rb"-----BEGIN ((?:RSA |EC )?PRIVATE KEY)-----[\sA-Za-z0-9+/=]+-----END \1-----")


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
        for certificate in unhashed_authorities():
            with contextlib.suppress(ssl.SSLError):
                context.load_verify_locations(cadata=certificate.decode())
    return context


def unhashed_authorities() -> list[bytes]:
    """The certificates in the system's folders that OpenSSL overlooks, and Go trusts.

    OpenSSL finds a file there only by a link with its hash, which a mounted one lacks.
    """
    paths = ssl.get_default_verify_paths()
    folders = os.environ.get(paths.openssl_capath_env) or paths.openssl_capath
    return _unhashed(folders, paths.cafile or os.devnull)


@functools.cache
def _unhashed(folders: str, bundle: str) -> list[bytes]:
    files = [file for each in folders.split(os.pathsep) if each for file in Path(each).glob("*")]
    known = [bundle, *(str(each) for each in files if _HASH.fullmatch(each.name))]
    found = []
    for file in set(map(os.path.realpath, files)) - set(map(os.path.realpath, known)):
        with contextlib.suppress(OSError):
            found += _CERTIFICATE.findall(Path(file).read_bytes())
    return found


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """As in Go, either may hold other blocks too, so one file can serve as both."""
    key = key.replace(b" ED25519 PRIVATE KEY-", b" PRIVATE KEY-")  # Go reads it as PKCS 8.
    chain, found = _CERTIFICATE.findall(certificate), _KEY.search(key)
    if not chain:
        raise ssl.SSLError(0, "the certificate is not in PEM")
    if not found:
        raise ssl.SSLError(0, "the key is encrypted, or not in PEM")
    with private_file(b"\n".join([*chain, found[0], b""])) as path:
        try:
            context.load_cert_chain(path, password=b"")
        except OSError as error:  # With a pipe, a failed seek would pass for the cause.
            problem = "the key does not fit the certificate, or one of them is malformed"
            raise ssl.SSLError(0, problem) from error


def is_key_pair(certificate: bytes, key: bytes) -> bool:
    try:
        load_key_pair(lenient_context(system=False), certificate, key)
    except ssl.SSLError:
        return False
    return True


@contextlib.contextmanager
def private_file(content: bytes) -> Iterator[str]:
    """The path of a file that only our user can read, and that never reaches a disk."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            os.fchmod(memory.fileno(), 0o600)
            memory.write(content)
            # The path names our process, because ssh closes the descriptors that it inherits.
            yield f"{Path('/proc/self').resolve()}/fd/{memory.fileno()}"
    else:
        with named_pipe.serving(content) as path:
            yield str(path)
