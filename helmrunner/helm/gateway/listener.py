"""Listens for TLS connections on loopback, and speaks HTTP/2 or HTTP/1.1 as each client asks."""

import asyncio
import contextlib
import logging
import socket
import ssl
import weakref
from collections.abc import Callable

from aiohttp import web

from helmrunner.helm.gateway.http2 import Connection, Handler
from helmrunner.kube import certificates, tls

_HOST = "127.0.0.1"


class Listener:
    def __init__(self, handler: Handler) -> None:
        self.url, self.certificate = "", b""
        self._handler = handler
        self._http2: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._running = contextlib.AsyncExitStack()

    async def start(self) -> None:
        # Go's Kubernetes client sends a token over TLS only.
        pair = certificates.self_signed([_HOST])
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.num_tickets = 0
        context.set_alpn_protocols(["h2", "http/1.1"])
        tls.load_key_pair(context, pair.certificate, pair.key)
        log = logging.getLogger(__name__)
        http1 = web.Server(self._over_http1, handler_cancellation=True, access_log=None, logger=log)
        runner = web.ServerRunner(http1, shutdown_timeout=1)
        await runner.setup()
        self._running.push_async_callback(runner.cleanup)
        listening = socket.create_server((_HOST, 0))
        server = await asyncio.get_running_loop().create_server(
            lambda: _Negotiation(http1, self._new_http2), sock=listening, ssl=context, backlog=1024
        )
        self._running.callback(server.close)
        self.url = f"https://{_HOST}:{listening.getsockname()[1]}"
        self.certificate = pair.certificate

    async def stop(self) -> None:
        await self._running.aclose()
        for connection in list(self._http2):
            await connection.close()

    def _new_http2(self) -> Connection:
        self._http2.add(connection := Connection(self._handler))
        return connection

    async def _over_http1(self, incoming: web.BaseRequest) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        answer = self._handler(incoming.method, incoming.raw_path, headers, incoming.content.read)
        response = web.StreamResponse()
        with contextlib.suppress(ConnectionError):
            async with contextlib.aclosing(answer):
                async for part in answer:
                    if not isinstance(part, bytes):
                        response = web.StreamResponse(status=part.status, headers=part.headers)
                        await response.prepare(incoming)
                    await response.write(part if isinstance(part, bytes) else part.body)
        return response


class _Negotiation(asyncio.Protocol):
    """Hands a new connection to the protocol that its TLS handshake chose."""

    def __init__(
        self, http1: Callable[[], asyncio.Protocol], http2: Callable[[], asyncio.Protocol]
    ) -> None:
        self._http1, self._http2 = http1, http2

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        chosen = transport.get_extra_info("ssl_object").selected_alpn_protocol()
        protocol = self._http2() if chosen == "h2" else self._http1()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
