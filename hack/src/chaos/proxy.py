"""A proxy between the replicas and the API server, which sees each request and can fail it."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aiohttp import web

from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from tests.support import api_front

Failure = int | Literal["drop the request", "drop the answer"] | None

_RELEASE = re.compile(rb"app-\d+")
_HEADERS = ("Accept", "Content-Type", "If-None-Match", "ETag")
# Events only tell, and the Lease is how replicas take turns.
_NOT_ACTING = re.compile("/(events|leases)(/|$)")


@dataclass(frozen=True)
class Request:
    sender: int
    """Counts the controller processes."""
    method: str
    path: str
    body: bytes
    watch: bool
    rehearsal: bool

    @property
    def release(self) -> str:
        found = _RELEASE.search(self.path.encode() + self.body)
        return found[0].decode() if found else ""

    @property
    def acts(self) -> bool:
        return self.method != "GET" and not self.rehearsal and not _NOT_ACTING.search(self.path)


class Proxy:
    def __init__(self, kube: KubeClient) -> None:
        self.writes: list[Request] = []
        self.decide: Callable[[Request], Failure] = lambda _: None
        self._kube = kube
        self._senders: dict[str, int] = {}
        self._connections: set[asyncio.Transport] = set()

    def admit(self, kubeconfig: Path) -> int:
        """Writes the credentials of one more controller process, and gives its number."""
        token = secrets.token_hex(16)
        number = self._senders[f"Bearer {token}"] = len(self._senders) + 1
        kubeconfig.write_text(self._front.kubeconfig(token))
        return number

    def cut(self) -> int:
        """Drops every connection with a request or a watch under way."""
        for connection in self._connections:
            connection.abort()
        return len(self._connections)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with api_front.serve(self._serve) as self._front:
            yield

    async def _serve(self, incoming: web.BaseRequest) -> web.StreamResponse:
        sender = self._senders.get(incoming.headers.get("Authorization", ""))
        if not sender or not (connection := incoming.transport):
            return web.Response(status=401)
        self._connections.add(connection)
        try:
            body, query = await incoming.content.read(), incoming.query
            request = Request(
                sender, incoming.method, incoming.path, body, "watch" in query, "dryRun" in query
            )
            if request.method != "GET":
                self.writes.append(request)
            mishap = self.decide(request)
            if isinstance(mishap, int):
                return _failure(mishap)
            if mishap != "drop the request":
                return await self._forward(incoming, body, answer=mishap is None)
        except (ConnectionError, errors.Unreachable):
            pass
        finally:
            self._connections.discard(connection)
        connection.abort()
        return web.Response()

    async def _forward(
        self, incoming: web.BaseRequest, body: bytes, *, answer: bool
    ) -> web.StreamResponse:
        headers = {k: incoming.headers[k] for k in _HEADERS if k in incoming.headers}
        async with self._kube.stream(
            incoming.method, incoming.raw_path, headers=headers, body=body or None
        ) as response:
            if not answer:
                raise ConnectionError
            headers = {k: response.headers[k] for k in _HEADERS if k in response.headers}
            if "watch" not in incoming.query:
                content = await response.read()
                return web.Response(status=response.status, headers=headers, body=content)
            stream = web.StreamResponse(status=response.status, headers=headers)
            await stream.prepare(incoming)
            async for chunk in response.content.iter_any():
                await stream.write(chunk)
            return stream


def _failure(code: int) -> web.Response:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
    headers = {"Retry-After": "1"} if code == 429 else {}
    return web.json_response(status | {"message": "injected fault"}, status=code, headers=headers)
