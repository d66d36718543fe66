"""The gateway's HTTPS server, which finds each request's channel by its token."""

import contextlib
import hashlib
import logging
import secrets
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import orjson
from aiohttp import web

from helmrunner.helm.cluster import Cluster
from helmrunner.helm.gateway.channel import Channel, ChannelOptions
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.wait.state import Wait
from helmrunner.kube import certificates, config, tls

_HOST = "127.0.0.1"


@dataclass(frozen=True)
class Endpoint:
    channel: Channel
    url: str
    kubeconfig: Path
    """Points Helm at the channel. Its token is invalid once the channel has closed."""


class Gateway:
    def __init__(self) -> None:
        self._channels: dict[bytes, Channel] = {}
        self._url, self._certificate = "", b""
        self._runner: web.ServerRunner | None = None
        self.shortcuts = False
        """Whether to save time in ways that rely on the internals of a tested Helm."""

    async def start(self, *, shortcuts: bool = False) -> None:
        self.shortcuts = shortcuts
        # Go's Kubernetes client sends a token over TLS only.
        pair = certificates.self_signed([_HOST])
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.num_tickets = 0
        tls.load_key_pair(context, pair.certificate, pair.key)
        logger = logging.getLogger(__name__)
        server = web.Server(self._serve, handler_cancellation=True, access_log=None, logger=logger)
        self._runner = web.ServerRunner(server, shutdown_timeout=1)
        await self._runner.setup()
        listener = socket.create_server((_HOST, 0))
        await web.SockSite(self._runner, listener, ssl_context=context, backlog=1024).start()
        self._url = f"https://{_HOST}:{listener.getsockname()[1]}"
        self._certificate = pair.certificate

    async def stop(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    @contextlib.asynccontextmanager
    async def open(
        self, cluster: Cluster, options: ChannelOptions, wait: Wait | None = None
    ) -> AsyncIterator[Endpoint]:
        token = secrets.token_urlsafe(32)
        key = _key(f"Bearer {token}")
        channel = self._channels[key] = Channel(cluster, options, wait or Wait(), self.shortcuts)
        kubeconfig = config.for_token("gateway", self._url, self._certificate, "gateway", token)
        try:
            with tempfile.NamedTemporaryFile(prefix="helmrunner-channel-", buffering=0) as file:
                file.write(orjson.dumps(kubeconfig))
                yield Endpoint(channel, self._url, Path(file.name))
        finally:
            del self._channels[key]
            await channel.close()

    async def _serve(self, incoming: web.BaseRequest) -> web.StreamResponse:
        channel = self._channels.get(_key(incoming.headers.get("Authorization", "")))
        if channel is None:
            return _response(Reply.failure(401, "Unauthorized", "no such channel"))
        # No other header is forwarded, so Helm cannot choose its own identity.
        accept, type_ = (incoming.headers.get(name, "") for name in ("Accept", "Content-Type"))
        path, body = incoming.rel_url.raw_path, await incoming.content.read()
        request = Request(incoming.method, path, dict(incoming.query), accept, type_, body)
        if not request.is_watch:
            return _response(await channel.exchange(request))
        stream = web.StreamResponse()
        with contextlib.suppress(ConnectionError):
            async with contextlib.aclosing(channel.waiter.watch(request)) as parts:
                async for part in parts:
                    if isinstance(part, bytes):
                        await stream.write(part)
                    elif part.ok:
                        stream.headers.extend(part.headers)
                        await stream.prepare(incoming)
                    else:
                        return _response(part)
        return stream


def _key(authorization: str) -> bytes:
    # Looking up a hash leaks nothing about the token through timing.
    return hashlib.sha256(authorization.encode(errors="replace")).digest()


def _response(reply: Reply) -> web.Response:
    return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
