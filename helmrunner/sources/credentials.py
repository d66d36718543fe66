"""Reads a source's `secretRef`, `certSecretRef` and `proxySecretRef`."""

import asyncio
import base64
import functools
import ssl
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from helmrunner.api.resources import Key
from helmrunner.api.sources import Bucket, GitRepository, HelmRepository, OCIRepository
from helmrunner.kube import tls
from helmrunner.sources import errors, urls
from helmrunner.sources.http import Access
from helmrunner.sources.lookup import Lookup

_TLS_KEYS = ("ca.crt", "tls.crt", "tls.key")
_OLD_TLS_KEYS = ("caFile", "certFile", "keyFile")


@dataclass(frozen=True)
class Secret:
    key: Key
    data: dict[str, bytes] = field(repr=False)

    @classmethod
    async def read(cls, lookup: Lookup, key: Key) -> "Secret":
        if (found := await lookup.secret(key)) is None:
            raise refused(key, "was not found")
        try:
            data = {k: base64.b64decode(v or "") for k, v in (found.get("data") or {}).items()}
        except (TypeError, ValueError):
            raise refused(key, "has data that is not base64") from None
        plain = {k: str(v).encode() for k, v in (found.get("stringData") or {}).items()}
        return cls(key, data | plain)

    def login(self) -> tuple[str, str] | None:
        if problem := _unpaired(self.data, "username", "password"):
            raise refused(self.key, problem)
        if not self.data.get("username"):
            return None
        username, password = self.data["username"], self.data["password"]
        return username.decode(errors="surrogateescape"), password.decode(errors="surrogateescape")

    async def tls_access(self) -> Access | None:
        try:
            return await tls_access(self.data)
        except ValueError as error:
            raise refused(self.key, str(error)) from None


async def tls_access(data: dict[str, bytes]) -> Access | None:
    """Reads the PEM entries, if there are any. A ValueError says what `data` has wrong."""
    names = _TLS_KEYS if any(map(data.get, _TLS_KEYS)) else _OLD_TLS_KEYS
    if not any(map(data.get, names)):
        return None
    if problem := _unpaired(data, *names[1:]):
        raise ValueError(problem)
    authority, certificate, key = (data.get(name, b"") for name in names)
    try:
        anonymous = await asyncio.to_thread(_context, authority, b"", b"")
    except (ssl.SSLError, ValueError):
        raise ValueError(f"has no valid PEM certificate in '{names[0]}'") from None
    try:
        identified = await asyncio.to_thread(_context, authority, certificate, key)
    except ssl.SSLError:
        problem = f"has no matching, unencrypted PEM pair in '{names[1]}' and '{names[2]}'"
        raise ValueError(problem) from None
    return Access(tls=identified, anonymous_tls=anonymous)


def _unpaired(data: dict[str, bytes], first: str, second: str) -> str:
    for present, absent in ((first, second), (second, first)):
        if data.get(present) and not data.get(absent):
            return f"has '{present}' but no '{absent}'"
    return ""


async def http_access(lookup: Lookup, namespace: str, *, secret: str, cert_secret: str) -> Access:
    """Reads the Secrets, if they are named. Certificates in `secret` are Flux's older form."""
    login = secured = None
    if cert_secret:
        certificates = await Secret.read(lookup, Key(namespace, cert_secret))
        if not (secured := await certificates.tls_access()):
            raise refused(certificates.key, "has neither 'ca.crt' nor 'tls.crt' and 'tls.key'")
    if secret:
        found = await Secret.read(lookup, Key(namespace, secret))
        login = found.login()
        secured = secured or await found.tls_access()
        if not login and not secured:
            raise refused(found.key, "has no 'username' and 'password'")
    return Access(login, secured.tls, secured.anonymous_tls) if secured else Access(login)


async def connection_of(lookup: Lookup, source: Bucket | HelmRepository | OCIRepository) -> Access:
    """The source's certificates and proxy, without a login."""
    namespace, certificates = source.metadata.namespace, source.spec.cert_secret_ref
    name = certificates.name if certificates else ""
    access = await http_access(lookup, namespace, secret="", cert_secret=name)
    if isinstance(source, HelmRepository) or not (proxy := source.spec.proxy_secret_ref):
        return access
    return replace(access, proxy=await proxy_url(lookup, Key(namespace, proxy.name)))


async def proxy_url(lookup: Lookup, key: Key) -> str:
    """A `proxySecretRef` as one URL, login included."""
    secret = await Secret.read(lookup, key)
    address = secret.data.get("address", b"").decode(errors="replace").strip()
    try:
        urls.origin(address)
    except errors.SourceError:
        raise refused(key, "has no http:// or https:// URL in 'address'") from None
    if not (login := secret.login()):
        return address
    parts = urlsplit(address)
    user = ":".join(quote(part, safe="", errors="surrogateescape") for part in login)
    return f"{parts.scheme}://{user}@{parts.netloc.rpartition('@')[2]}"


def owner_of(
    source: GitRepository | HelmRepository | OCIRepository, secrets: list[str | None]
) -> object:
    """Who may have a cached file: the one object with these credentials, or anyone.

    The Secrets' content plays no part, so that rotating them during an outage loses nothing.
    """
    if source.spec.provider not in (None, "generic"):
        secrets = [*secrets, source.spec.provider]
    return (source.key, source.metadata.uid, secrets) if any(secrets) else None


@functools.lru_cache(maxsize=16)
def _context(authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    context = tls.lenient_context(authority, system=True)
    if certificate:
        tls.load_key_pair(context, certificate, key)
    return context


def refused(key: Key, problem: str) -> errors.SourceError:
    return errors.SourceError(errors.AUTHENTICATION_FAILED, f"Secret '{key}' {problem}")
