"""The gateway's HTTPS server, which finds each request's channel by its token."""

import contextlib
import hashlib
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

import orjson

from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway.channel import Channel, ChannelOptions
from helmrunner.helm.gateway.http2 import Answer
from helmrunner.helm.gateway.listener import Listener
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.kube import config


@dataclass(frozen=True)
class Endpoint:
    channel: Channel
    url: str
    kubeconfig: Path
    """Points Helm at the channel. Its token is invalid once the channel has closed."""


class Gateway:
    def __init__(self) -> None:
        self._channels: dict[bytes, Channel] = {}
        self._listener = Listener(self._answer)
        self.shortcuts = False
        """Whether to save time in ways that rely on the internals of a tested Helm."""

    async def start(self, *, shortcuts: bool = False) -> None:
        self.shortcuts = shortcuts
        await self._listener.start()

    async def stop(self) -> None:
        await self._listener.stop()

    @contextlib.asynccontextmanager
    async def open(
        self, cluster: Cluster, options: ChannelOptions, wait: Wait | None = None
    ) -> AsyncIterator[Endpoint]:
        token = secrets.token_urlsafe(32)
        key = _key(f"Bearer {token}")
        channel = self._channels[key] = Channel(cluster, options, wait or Wait(), self.shortcuts)
        url, certificate = self._listener.url, self._listener.certificate
        kubeconfig = config.for_token("gateway", url, certificate, "gateway", token)
        try:
            with tempfile.NamedTemporaryFile(prefix="helmrunner-channel-", buffering=0) as file:
                file.write(orjson.dumps(kubeconfig))
                yield Endpoint(channel, url, Path(file.name))
        finally:
            del self._channels[key]
            await channel.close()

    async def _answer(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        read_body: Callable[[], Awaitable[bytes]],
    ) -> Answer:
        channel = self._channels.get(_key(headers.get("authorization", "")))
        if channel is None:
            yield Reply.failure(401, "Unauthorized", "no such channel")
            return
        # No other header is forwarded, so Helm cannot choose its own identity.
        accept, type_ = headers.get("accept", ""), headers.get("content-type", "")
        path, _, query = target.partition("?")
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        request = Request(method, path, parameters, accept, type_, await read_body())
        if not request.is_watch:
            yield await channel.exchange(request)
            return
        async with contextlib.aclosing(channel.waiter.watch(request)) as parts:
            async for part in parts:
                yield part


def _key(authorization: str) -> bytes:
    # Looking up a hash leaks nothing about the token through timing.
    return hashlib.sha256(authorization.encode(errors="replace")).digest()
