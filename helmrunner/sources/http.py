"""Downloading one file over HTTP, with credentials going only where they belong."""

import asyncio
import base64
import email.utils
import ipaddress
import os
import ssl
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import yarl

from helmrunner.sources import errors, urls

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_WRITE_BYTES = 2**20


@dataclass(frozen=True)
class Access:
    """What a source presents to its own server, and whom it trusts."""

    login: tuple[str, str] | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    anonymous_tls: ssl.SSLContext | None = None
    """Trusts the same authorities as `tls`, without the client certificate."""

    def anonymous(self) -> "Access":
        return Access(tls=self.anonymous_tls, anonymous_tls=self.anonymous_tls)


ANONYMOUS = Access()


@dataclass(frozen=True)
class Response:
    modified: bool
    """False when the server confirmed the copy that `unless` described."""
    validators: dict[str, str]
    """To pass as `unless` next time."""


class Http:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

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
        home = urls.origin(url)
        home_login = access.login or urls.login(url)
        try:
            async with asyncio.timeout(timeout):
                for _ in range(_MAX_REDIRECTS + 1):
                    at_home = home.covers(urls.origin(url))
                    login = home_login if at_home else urls.login(url)
                    async with self._open().get(
                        yarl.URL(urls.for_request(url), encoded=True),
                        headers=headers | _authorization(login),
                        ssl=(access.tls if at_home else access.anonymous_tls) or True,
                        proxy=_proxy(urls.origin(url)),
                        allow_redirects=False,
                        auto_decompress=compressed,
                    ) as response:
                        if response.status in _REDIRECTS and "Location" in response.headers:
                            url = urls.join(url, response.headers["Location"])
                            continue
                        if response.status == 304 and unless:
                            return Response(modified=False, validators=unless)
                        _check_status(url, response)
                        await _save(url, response, destination, max_bytes)
                        return Response(modified=True, validators=_validators(response))
        except TimeoutError:
            raise _transient(url, f"timed out after {timeout:g}s") from None
        except (aiohttp.ClientError, ssl.SSLError, ValueError) as error:
            raise _transient(url, _describe(error)) from None
        raise errors.SourceError(
            errors.FAILED, f"GET {urls.redact(url)}: more than {_MAX_REDIRECTS} redirects"
        )

    def _open(self) -> aiohttp.ClientSession:
        # No cookies and no `trust_env` (it reads ~/.netrc): tenants share this session.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=16),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "helmrunner"},
            timeout=aiohttp.ClientTimeout(),
        )
        return self._session


def _authorization(login: tuple[str, str] | None) -> dict[str, str]:
    if login is None:
        return {}
    token = base64.b64encode(":".join(login).encode(errors="surrogateescape")).decode()
    return {"Authorization": f"Basic {token}"}


def _proxy(origin: urls.Origin) -> str | None:
    proxy = urllib.request.getproxies_environment().get(origin.scheme)
    if not proxy or _is_loopback(origin.host):
        return None
    if urllib.request.proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_status(url: str, response: aiohttp.ClientResponse) -> None:
    if response.status == 200:
        return
    cause = f"{response.status} {(response.reason or '')[:80]}".strip()
    if response.status in (408, 429) or response.status >= 500:
        raise _transient(url, cause)
    reason = errors.AUTHENTICATION_FAILED if response.status in (401, 403) else errors.FAILED
    raise errors.SourceError(reason, f"GET {urls.redact(url)}: {cause}")


async def _save(url: str, response: aiohttp.ClientResponse, path: Path, max_bytes: int) -> None:
    too_large = errors.SourceError(
        errors.FAILED, f"GET {urls.redact(url)}: larger than the limit of {max_bytes >> 20} MiB"
    )
    if (response.content_length or 0) > max_bytes:
        raise too_large
    size = 0
    pending = bytearray()
    with path.open("wb") as file:
        async for chunk in response.content.iter_chunked(_WRITE_BYTES):
            size += len(chunk)
            if size > max_bytes:
                raise too_large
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
    # Dates count whole seconds, so a second change within this one would never be noticed.
    return {"If-Modified-Since": modified} if changed and sent and changed < sent else {}


def _describe(error: Exception) -> str:
    """aiohttp's own messages quote the whole URL, and that of the proxy."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        return f"the server's certificate is not trusted: {detail}"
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


def _transient(url: str, cause: str) -> errors.TransientError:
    return errors.TransientError(errors.FAILED, f"GET {urls.redact(url)}: {cause}")
