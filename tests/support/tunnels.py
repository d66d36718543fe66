"""Proxies on loopback. They know one name, which no resolver does."""

import asyncio
import base64
import contextlib
from dataclasses import dataclass, field

HOST = "api.cluster.invalid"
USER, PASSWORD = "me", "p@ss:hunter2"
LOGIN = "me:p%40ss%3Ahunter2@"


@dataclass
class Tunnel:
    login: bool
    address: str = ""
    port: int = 0
    """If set, every connection goes to this port."""
    targets: list = field(default_factory=list)

    async def http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        if self.login and base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
            writer.write(b"HTTP/1.1 407 Login Required\r\nContent-Length: 0\r\n\r\n")
            return
        host, port = target.removeprefix("http://").split("/")[0].split(":")
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await self._join(reader, writer, host, int(port), b"" if method == "CONNECT" else head)

    async def socks5(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        methods = await counted()
        writer.write(bytes([5, 0 if not self.login else 2 if 2 in methods else 255]))
        if self.login:
            await reader.readexactly(1)
            right = (await counted(), await counted()) == (USER.encode(), PASSWORD.encode())
            writer.write(bytes([1, not right]))
            if not right:
                return
        is_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if is_name else ".".join(map(str, await reader.read(4)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(bytes([5, 0, 0, 1, *bytes(6)]))
        await self._join(reader, writer, host, port)

    async def _join(self, reader, writer, host, port, first=b""):
        assert host in (HOST, "127.0.0.1")
        self.targets.append(host)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port or port)
        far_writer.write(first)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


@contextlib.asynccontextmanager
async def serve(kind, *, login=False, tls=None):
    """`kind` is `http` or `socks5`."""
    tunnel, tasks = Tunnel(login), []

    async def handle(reader, writer):
        tasks.append(asyncio.current_task())
        ended = OSError, asyncio.IncompleteReadError, asyncio.CancelledError
        with contextlib.closing(writer), contextlib.suppress(*ended):
            await getattr(tunnel, kind)(reader, writer)

    server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
    tunnel.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield tunnel
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
