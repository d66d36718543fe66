"""Downloads over HTTP, and sends credentials only to the origin that they were given for."""

import asyncio
import base64
import contextlib
import functools
import ipaddress
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import yarl

from helmrunner.concurrency.backoff import Backoff
from helmrunner.kube import proxies, sessions, tls
from helmrunner.kube.connection_errors import UNTRUSTED_CERTIFICATE, describe
from helmrunner.sources import errors, urls
from helmrunner.sources.http import bodies, failures
from helmrunner.sources.http.bodies import Document, Response
from helmrunner.sources.http.failures import Busy, NotTLS, StatusError, UntrustedCertificate

__all__ = [
    "ANONYMOUS",
    "ATTEMPTS",
    "UNTRUSTED_CERTIFICATE",
    "Access",
    "Busy",
    "Document",
    "Http",
    "NotTLS",
    "Response",
    "StatusError",
    "UntrustedCertificate",
    "describe",
    "is_loopback",
    "proxy_for",
    "system_tls",
]

ATTEMPTS = 3
_BACKOFF = Backoff(0.1, 1)
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel="?next\b')
_system_contexts: dict[object, ssl.SSLContext] = {}


@dataclass(frozen=True)
class Access:
    """The credentials, trusted authorities and proxy for a source's own server."""

    login: tuple[str, str] | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    anonymous_tls: ssl.SSLContext | None = None
    """Trusts the same authorities as `tls`, without the client certificate."""
    token: str = field(default="", repr=False)
    """A bearer token, presented in place of `login`."""
    proxy: str = field(default="", repr=False)
    """A URL that may contain a login. It overrides the environment's proxy."""
    confidential: bool = False
    """Whether to refuse plain HTTP, except straight to loopback."""
    elsewhere: tuple[urls.Origin, str] | None = field(default=None, repr=False)
    """A host that the server redirects to, and a bearer token that this host gave out."""

    @property
    def can_be_intercepted(self) -> bool:
        """Whether the source names a proxy, and also an authority that could vouch for it."""
        return bool(self.proxy and self.tls)

    def anonymous(self) -> "Access":
        return Access(tls=self.anonymous_tls, anonymous_tls=self.anonymous_tls, proxy=self.proxy)


ANONYMOUS = Access()


@dataclass(frozen=True, kw_only=True)
class _Request:
    method: str
    url: str
    headers: dict[str, str]
    access: Access
    timeout: float
    attempts: int
    decompress: bool = True
    secret_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    form: dict[str, str] | None = field(default=None, repr=False)
    json: object = field(default=None, repr=False)
    permit: Callable[[str], None] | None = None


class Http:
    def __init__(self) -> None:
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        """By the environment's SOCKS proxy, or by "" for every other route."""

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def download(
        self,
        url: str,
        destination: Path,
        *,
        max_bytes: int,
        timeout: float,
        access: Access = ANONYMOUS,
        unless: dict[str, str] | None = None,
        compressed: bool = False,
        attempts: int = ATTEMPTS,
    ) -> Response:
        """Writes the body to `destination`. `access` is not presented past a change of origin.

        Leave `compressed` off for archives: some servers label a .tgz as gzip-encoded.
        """
        headers = {**(unless or {}), "Accept-Encoding": "gzip" if compressed else "identity"}
        request = _Request(
            method="GET",
            url=url,
            headers=headers,
            access=access,
            timeout=timeout,
            attempts=attempts,
            decompress=compressed,
        )
        async with self._request(request) as response:
            if response.status == 304 and unless:
                return Response(modified=False, validators=unless)
            await bodies.save(response, destination, max_bytes)
            return Response(modified=True, validators=bodies.validators(response))

    async def read(
        self,
        url: str,
        *,
        max_bytes: int,
        timeout: float,
        access: Access = ANONYMOUS,
        accept: str = "*/*",
        method: str = "GET",
        form: dict[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        json: object = None,
        permit: Callable[[str], None] | None = None,
        attempts: int = ATTEMPTS,
    ) -> Document:
        """Like `download`, into memory. `form`, `headers` and `json` are as secret as `access`.

        `permit` sees each URL before it is requested, redirects included, and refuses by raising.
        """
        request = _Request(
            method=method,
            url=url,
            headers={"Accept": accept, "Accept-Encoding": "identity"},
            access=access,
            timeout=timeout,
            attempts=attempts,
            secret_headers=headers or {},
            form=form,
            json=json,
            permit=permit,
        )
        async with self._request(request) as response:
            body = b"".join([chunk async for chunk in bodies.chunks(response, max_bytes)])
            following = _NEXT_LINK.search(", ".join(response.headers.getall("Link", ())))
            next_url = urls.join(str(response.url), following[1]) if following else ""
            return Document(body, response.headers, next_url)

    @contextlib.asynccontextmanager
    async def _request(self, request: _Request) -> AsyncIterator[aiohttp.ClientResponse]:
        """The successful response at the end of the redirects. A busy server is asked again."""
        method, url, redirects, tries = request.method, request.url, 0, 0
        origin = urls.origin(url)
        conditional = any(name.startswith("If-") for name in request.headers)
        deadline = asyncio.get_running_loop().time() + request.timeout
        try:
            async with asyncio.timeout_at(deadline):
                while redirects <= _MAX_REDIRECTS:
                    same_origin = origin.covers(urls.origin(url))
                    async with await self._send(request, url, same_origin=same_origin) as response:
                        if response.status in _REDIRECTS and "Location" in response.headers:
                            url = urls.join(url, response.headers["Location"])
                            redirects += 1
                            continue
                        if not (busy := failures.busy(url, response)):
                            if not (response.status == 304 and conditional):
                                await failures.check_status(url, response, same_origin=same_origin)
                            yield response
                            return
                    tries += 1
                    delay = max(busy.retry_after, _BACKOFF.delay(tries, factor=3))
                    is_late = asyncio.get_running_loop().time() + delay >= deadline
                    if tries >= request.attempts or is_late:
                        raise busy
                    await asyncio.sleep(delay)
        except TimeoutError:
            raise failures.transient(method, url, f"timed out after {request.timeout:g}s") from None
        except (aiohttp.ClientError, ssl.SSLError, ValueError) as error:
            raise failures.transient(method, url, describe(error), error) from None
        raise errors.failed(f"{method} {urls.redact(url)}: more than {_MAX_REDIRECTS} redirects")

    async def _send(
        self, request: _Request, url: str, *, same_origin: bool
    ) -> aiohttp.ClientResponse:
        if request.permit:
            request.permit(url)
        access, target = request.access, urls.origin(url)
        if same_origin:
            secrets = _authorization(access.login or urls.login(request.url), access.token)
            secrets |= request.secret_headers
            if access.confidential and (secrets or request.form):
                _check_confidential(url, access)
        else:
            host, token = access.elsewhere or (None, "")
            secrets = _authorization(urls.login(url), token if host == target else "")
        context = access.tls if same_origin else access.anonymous_tls
        proxy = access.proxy or proxy_for(target)
        socks = proxy if proxy and sessions.is_socks(proxy) else ""
        return await self._open(socks).request(
            request.method,
            yarl.URL(urls.for_request(url), encoded=True),
            headers=request.headers | secrets,
            data=request.form if same_origin else None,
            json=request.json if same_origin else None,
            ssl=context or (await system_tls() if target.scheme == "https" else True),
            proxy=None if socks else proxy,
            allow_redirects=False,
            auto_decompress=request.decompress,
        )

    def _open(self, socks: str) -> aiohttp.ClientSession:
        if socks not in self._sessions:
            through = functools.partial(sessions.SocksConnector, yarl.URL(socks))
            connector = through if socks else aiohttp.TCPConnector
            # No cookies and no `trust_env` (it reads ~/.netrc): tenants share this session.
            self._sessions[socks] = aiohttp.ClientSession(
                connector=connector(limit=0, limit_per_host=16),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "helmrunner"},
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[socks]


def _authorization(login: tuple[str, str] | None, token: str = "") -> dict[str, str]:
    if token:
        return {"Authorization": f"Bearer {token}"}
    if login is None:
        return {}
    encoded = base64.b64encode(":".join(login).encode(errors="surrogateescape")).decode()
    return {"Authorization": f"Basic {encoded}"}


def _check_confidential(url: str, access: Access) -> None:
    origin = urls.origin(url)
    if origin.scheme == "http" and (access.proxy or not is_loopback(origin.host)):
        message = f"they are not sent over plain HTTP to {origin.host}:{origin.port}"
        raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)


async def system_tls() -> ssl.SSLContext:
    """Trusts the system's authorities, or those that SSL_CERT_FILE and SSL_CERT_DIR name."""
    key = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if key not in _system_contexts:
        _system_contexts.setdefault(key, await asyncio.to_thread(tls.lenient_context, system=True))
    return _system_contexts[key]


def proxy_for(origin: urls.Origin) -> str | None:
    return proxies.from_environment(*origin)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
