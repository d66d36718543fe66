"""Downloads over HTTP, and sends credentials only to the origin that they were given for."""

import asyncio
import base64
import contextlib
import email.utils
import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import yarl

from helmrunner.sources import errors, urls

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_WRITE_BYTES = 2**20
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel="?next\b')
UNTRUSTED_CERTIFICATE = "the server's certificate is not trusted"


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
    decompress: bool = True
    secret_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    form: dict[str, str] | None = field(default=None, repr=False)
    json: object = field(default=None, repr=False)
    permit: Callable[[str], None] | None = None


class StatusError(errors.SourceError):
    """An HTTP error status that a retry would not change."""

    def __init__(self, message: str, status: int, challenges: list[str]) -> None:
        reason = errors.AUTHENTICATION_FAILED if status in (401, 403) else errors.FAILED
        super().__init__(reason, message)
        self.status = status
        self.challenges = challenges
        """The WWW-Authenticate headers. Those of a host we were redirected to are left out."""


class UntrustedCertificate(errors.TransientError):
    """The server speaks TLS, but no trusted authority signed its certificate."""


class NotTLS(errors.TransientError):
    """The server answered the TLS handshake in another protocol, such as plain HTTP."""


class Http:
    _session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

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
        """The successful response at the end of the redirects."""
        method, url, access, timeout = request.method, request.url, request.access, request.timeout
        headers = request.headers
        origin = urls.origin(url)
        own_authorization = _authorization(access.login or urls.login(url), access.token)
        own_authorization |= request.secret_headers
        try:
            async with asyncio.timeout(timeout):
                for _ in range(_MAX_REDIRECTS + 1):
                    if request.permit:
                        request.permit(url)
                    same_origin = origin.covers(urls.origin(url))
                    login = own_authorization if same_origin else _authorization(urls.login(url))
                    async with self._open().request(
                        method,
                        yarl.URL(urls.for_request(url), encoded=True),
                        headers=headers | login,
                        data=request.form if same_origin else None,
                        json=request.json if same_origin else None,
                        ssl=(access.tls if same_origin else access.anonymous_tls) or True,
                        proxy=access.proxy or proxy_for(urls.origin(url)),
                        allow_redirects=False,
                        auto_decompress=request.decompress,
                    ) as response:
                        if response.status in _REDIRECTS and "Location" in response.headers:
                            url = urls.join(url, response.headers["Location"])
                            continue
                        conditional = any(name.startswith("If-") for name in headers)
                        if not (response.status == 304 and conditional):
                            _check_status(url, response, same_origin=same_origin)
                        yield response
                        return
        except TimeoutError:
            raise _transient(method, url, f"timed out after {timeout:g}s") from None
        except (aiohttp.ClientError, ssl.SSLError, ValueError) as error:
            raise _transient(method, url, describe(error), error) from None
        raise errors.failed(f"{method} {urls.redact(url)}: more than {_MAX_REDIRECTS} redirects")

    def _open(self) -> aiohttp.ClientSession:
        # No cookies and no `trust_env` (it reads ~/.netrc): tenants share this session.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=16),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "helmrunner"},
            timeout=aiohttp.ClientTimeout(),
        )
        return self._session


def _authorization(login: tuple[str, str] | None, token: str = "") -> dict[str, str]:
    if token:
        return {"Authorization": f"Bearer {token}"}
    if login is None:
        return {}
    encoded = base64.b64encode(":".join(login).encode(errors="surrogateescape")).decode()
    return {"Authorization": f"Basic {encoded}"}


def proxy_for(origin: urls.Origin) -> str | None:
    proxy = urllib.request.getproxies_environment().get(origin.scheme)
    address = f"{origin.host}:{origin.port}"
    if not proxy or is_loopback(origin.host) or urllib.request.proxy_bypass(address):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_status(url: str, response: aiohttp.ClientResponse, *, same_origin: bool) -> None:
    if response.status == 200 or (response.status, response.method) == (201, "POST"):
        return
    cause = f"{response.status} {(response.reason or '')[:80]}".strip()
    if response.status in (408, 429) or response.status >= 500:
        raise _transient(response.method, url, cause)
    challenges = response.headers.getall("WWW-Authenticate", []) if same_origin else []
    raise StatusError(f"{response.method} {urls.redact(url)}: {cause}", response.status, challenges)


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
