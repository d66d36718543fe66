"""Downloads over HTTP, and sends credentials only to the origin that they were given for."""

import asyncio
import base64
import contextlib
import email.utils
import functools
import ipaddress
import os
import re
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import yarl

from helmrunner.concurrency.backoff import Backoff
from helmrunner.kube import proxies, sessions, tls
from helmrunner.sources import errors, urls

ATTEMPTS = 3
_BACKOFF = Backoff(0.1, 1)
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_WRITE_BYTES = 2**20
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel="?next\b')
UNTRUSTED_CERTIFICATE = "the server's certificate is not trusted"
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


@dataclass(frozen=True)
class Response:
    modified: bool
    """False when the server confirmed the copy that `unless` described."""
    validators: dict[str, str]
    """The headers to pass as `unless` next time."""


@dataclass(frozen=True)
class Document:
    body: bytes = field(repr=False)
    headers: Mapping[str, str]
    next_url: str
    """The next page, if the server names one."""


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


@dataclass(frozen=True)
class Elsewhere:
    """A host that a request was redirected to, and its WWW-Authenticate headers."""

    origin: urls.Origin
    challenges: list[str]


class StatusError(errors.SourceError):
    """An HTTP error status that a retry would not change."""

    answer: Document | None = None
    """The headers of the source's own server, with the start of the body of a 301 or a 400."""

    def __init__(
        self, message: str, status: int, challenges: list[str], elsewhere: Elsewhere | None = None
    ) -> None:
        reason = errors.AUTHENTICATION_FAILED if status in (401, 403) else errors.FAILED
        super().__init__(reason, message)
        self.status = status
        self.challenges = challenges
        """The WWW-Authenticate headers. Those of a host we were redirected to are left out."""
        self.elsewhere = elsewhere


class Busy(errors.TransientError):
    """The server answered 408, 429 or 5xx."""

    def __init__(self, message: str, status: int, retry_after: float) -> None:
        super().__init__(errors.FAILED, message)
        self.status = status
        self.retry_after = retry_after


class UntrustedCertificate(errors.TransientError):
    """The server speaks TLS, but no trusted authority signed its certificate."""


class NotTLS(errors.TransientError):
    """The server answered the TLS handshake in another protocol, such as plain HTTP."""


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
            await _save(response, destination, max_bytes)
            return Response(modified=True, validators=_validators(response))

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
            body = b"".join([chunk async for chunk in _chunks(response, max_bytes)])
            following = _NEXT_LINK.search(", ".join(response.headers.getall("Link", ())))
            next_url = urls.join(str(response.url), following[1]) if following else ""
            return Document(body, response.headers, next_url)

    @contextlib.asynccontextmanager
    async def _request(self, request: _Request) -> AsyncIterator[aiohttp.ClientResponse]:
        """The successful response at the end of the redirects. A busy server is asked again."""
        method, url, redirects, failures = request.method, request.url, 0, 0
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
                        if not (busy := _busy(url, response)):
                            if not (response.status == 304 and conditional):
                                await _check_status(url, response, same_origin=same_origin)
                            yield response
                            return
                    failures += 1
                    delay = max(busy.retry_after, _BACKOFF.delay(failures, factor=3))
                    is_late = asyncio.get_running_loop().time() + delay >= deadline
                    if failures >= request.attempts or is_late:
                        raise busy
                    await asyncio.sleep(delay)
        except TimeoutError:
            raise _transient(method, url, f"timed out after {request.timeout:g}s") from None
        except (aiohttp.ClientError, ssl.SSLError, ValueError) as error:
            raise _transient(method, url, describe(error), error) from None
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


async def _check_status(url: str, response: aiohttp.ClientResponse, *, same_origin: bool) -> None:
    if response.status == 200 or (response.status, response.method) == (201, "POST"):
        return
    message, challenges = _summary(url, response), response.headers.getall("WWW-Authenticate", [])
    if same_origin:
        error = StatusError(message, response.status, challenges)
        body = await response.content.read(4096) if response.status in (301, 400) else b""
        error.answer = Document(body, response.headers, "")
        raise error
    raise StatusError(message, response.status, [], Elsewhere(urls.origin(url), challenges))


def _busy(url: str, response: aiohttp.ClientResponse) -> Busy | None:
    if response.status not in (408, 429) and response.status < 500:
        return None
    seconds = _retry_after(response.headers.get("Retry-After", ""))
    return Busy(_summary(url, response), response.status, seconds)


def _retry_after(header: str) -> float:
    """The header is a number of seconds, or a date."""
    if header.isdecimal():
        return float(header)
    try:
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (OverflowError, ValueError):
        return 0


def _summary(url: str, response: aiohttp.ClientResponse) -> str:
    cause = f"{response.status} {(response.reason or '')[:80]}".strip()
    return f"{response.method} {urls.redact(url)}: {cause}"


async def _chunks(response: aiohttp.ClientResponse, max_bytes: int) -> AsyncIterator[bytes]:
    request = f"{response.method} {urls.redact(str(response.url))}"
    too_large = errors.failed(f"{request}: larger than the limit of {max_bytes >> 20} MiB")
    if (response.content_length or 0) > max_bytes:
        raise too_large
    size = 0
    async for chunk in response.content.iter_chunked(_WRITE_BYTES):
        size += len(chunk)
        if size > max_bytes:
            raise too_large
        yield chunk


async def _save(response: aiohttp.ClientResponse, path: Path, max_bytes: int) -> None:
    pending = bytearray()
    with path.open("wb") as file:
        async for chunk in _chunks(response, max_bytes):
            pending += chunk
            if len(pending) >= _WRITE_BYTES:
                await asyncio.to_thread(file.write, pending)
                pending = bytearray()
        await asyncio.to_thread(file.write, pending)


def _validators(response: aiohttp.ClientResponse) -> dict[str, str]:
    if etag := response.headers.get("ETag"):
        return {"If-None-Match": etag}
    modified = response.headers.get("Last-Modified", "")
    changed = email.utils.parsedate(modified)
    sent = email.utils.parsedate(response.headers.get("Date", ""))
    # Skip a date in the current second, as another change within it would go unnoticed.
    return {"If-Modified-Since": modified} if changed and sent and changed < sent else {}


def describe(error: Exception) -> str:
    """The cause of a failed request. aiohttp's own message would leak the URL and the proxy's."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        return f"{UNTRUSTED_CERTIFICATE}: {detail}"
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    for candidate in (cause, cause.__cause__):
        if isinstance(candidate, ssl.SSLError) and getattr(candidate, "reason", None):
            return f"TLS failed: {candidate.reason.lower().replace('_', ' ')}"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    if isinstance(error, sessions.SocksError):
        return f"the SOCKS proxy failed: {error}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "the server closed the connection"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the response was cut short or badly encoded"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the response is not valid HTTP"
    return f"the request failed ({type(error).__name__})"


def _transient(method: str, url: str, cause: str, error: object = None) -> errors.TransientError:
    message = f"{method} {urls.redact(url)}: {cause}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return UntrustedCertificate(errors.FAILED, message)
    if getattr(getattr(error, "os_error", error), "reason", None) == "WRONG_VERSION_NUMBER":
        return NotTLS(errors.FAILED, message)
    return errors.TransientError(errors.FAILED, message)
