"""Asks a helmrunner server for a preview or a sync, with nothing but a token."""

import asyncio
import io
import json
import os
import re
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import orjson
import yarl

from helmrunner.api.resources import Object
from helmrunner.errors import InputError
from helmrunner.kube import sessions
from helmrunner.sources import http, urls
from helmrunner.sources.errors import SourceError

TOKEN_VARIABLE = "HELMRUNNER_TOKEN"

_TIMEOUT = aiohttp.ClientTimeout(total=15 * 60, sock_connect=15)
_RETRY_SECONDS = 300
"""How long to keep retrying a server that answers 429."""
_PROXY_ADVICE = {
    413: "raise its limit on the size of a body, or send less with --include",
    502: "it cannot reach the server",
    503: "it cannot reach the server",
    504: "raise its timeout, or preview fewer releases at a time",
}


class ServerError(InputError):
    """The server cannot be used, or refused the request. The message never holds the token."""


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = None

    @classmethod
    def of(cls, url: str, token_file: Path | None, authority: Path | None) -> "Connection":
        """Checks the URL, and reads the token and the authority. Blocks."""
        try:
            origin = urls.origin(url)
        except SourceError as error:
            raise ServerError(f"--server: {error}") from None
        if urls.login(url) or re.search("[?#]", url):
            raise ServerError(f"--server takes no login or query; set {TOKEN_VARIABLE}")
        if origin.scheme == "http" and not http.is_loopback(origin.host):
            raise ServerError(f"the token is not sent to {origin.host} over plain HTTP; use https")
        token, tls = _token(token_file), _tls_context(authority) if authority else None
        return cls(url.rstrip("/"), token, tls)

    async def get(self, path: str, query: Mapping[str, str]) -> Object:
        return await self._request(path, query, {}, None)

    async def post(self, path: str, body: Object) -> Object:
        headers = {"Content-Type": "application/json"}
        return await self._request(path, {}, headers, orjson.dumps(body))

    async def upload(self, path: str, query: Mapping[str, str], body: bytes, digest: str) -> Object:
        headers = {"Content-Type": "application/gzip", "Content-Digest": digest}
        return await self._request(path, query, headers, body)

    async def _request(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str], body: bytes | None
    ) -> Object:
        url = yarl.URL(f"{self.url}/api/v1{path}", encoded=True)
        url = url.with_query({name: value for name, value in query.items() if value})
        deadline = time.monotonic() + _RETRY_SECONDS
        context, proxy = self.tls or await http.system_tls(), http.proxy_for(urls.origin(self.url))
        try:
            async with sessions.create(context, proxy, timeout=_TIMEOUT) as session:
                while True:
                    async with session.request(
                        "GET" if body is None else "POST",
                        url,
                        headers={**headers, "Authorization": f"Bearer {self.token}"},
                        data=None if body is None else io.BytesIO(body),
                        allow_redirects=False,
                    ) as response:
                        content = await response.read()
                    if response.status != 429 or time.monotonic() > deadline:
                        return self._answer(response, content)
                    wait = response.headers.get("Retry-After", "")
                    await asyncio.sleep(min(int(wait), 30) if wait.isdecimal() else 2)
        except TimeoutError:
            raise ServerError(f"{self.url} did not answer in time") from None
        except (aiohttp.ClientError, ssl.SSLError) as error:
            cause = http.describe(error)
            if isinstance(error, aiohttp.ClientConnectorCertificateError):
                cause += "; name its authority with --certificate-authority"
            raise ServerError(f"cannot reach {self.url}: {cause}") from None

    def _answer(self, response: aiohttp.ClientResponse, content: bytes) -> Object:
        status = response.status
        if 300 <= status < 400:
            target = urls.redact(response.headers.get("Location", ""))
            problem = f"{self.url} redirects to {target}, and the token follows no redirect"
            raise ServerError(f"{problem}; give --server the final address, past any sign-in page")
        try:
            answer = orjson.loads(content)
        except orjson.JSONDecodeError:
            answer = None
        if isinstance(answer, dict) and status in (200, 202):
            return answer
        if isinstance(answer, dict) and answer.get("code") == status and "message" in answer:
            message = str(answer["message"]).replace(self.token, "<token>")
            # A 422 is an error in the files, which reads the same as without a server.
            raise ServerError(message if status == 422 else f"{message} ({status} from {self.url})")
        advice = _PROXY_ADVICE.get(status, "is that the address of `helmrunner serve`?")
        raise ServerError(f"a proxy or another program at {self.url} answered {status}; {advice}")


def _token(file: Path | None) -> str:
    origin, token = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE, "")
    if file:
        try:
            content = file.read_bytes()
        except OSError as error:
            # The path is left out, since it may be the token itself, given by mistake.
            raise ServerError(f"--token-file cannot be read: {error.strerror}") from None
        origin, token = str(file), content.decode(json.detect_encoding(content), errors="replace")
    token = token.strip().removeprefix("Bearer ")
    if not (token or file):
        raise ServerError(f"--server needs a token: set {TOKEN_VARIABLE}, or give --token-file")
    if not re.fullmatch(r"[!-~]+", token):
        raise ServerError(f"{origin} must hold a token and nothing else")
    return token


def _tls_context(authority: Path) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        cause = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ServerError(f"--certificate-authority {authority}: {cause}") from None
    # Home-made certificates often lack what strict mode asks for; kubectl and curl take them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
