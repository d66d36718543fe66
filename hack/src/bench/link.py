"""A slow link: a proxy on loopback that delays every byte in both directions."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path

import yarl
from stage import Stage


@contextlib.asynccontextmanager
async def in_front_of(on: Stage, round_trip: float) -> AsyncIterator[None]:
    """Only the programs that the stage starts from now on use the link."""
    direct, server = Path(on.environment["KUBECONFIG"]), on.kube.config.server
    async with delayed(server, round_trip) as url:
        kubeconfig = on.scratch / "kubeconfig"
        kubeconfig.write_text(direct.read_text().replace(server, url))
        on.environment["KUBECONFIG"] = str(kubeconfig)
        yield


@contextlib.asynccontextmanager
async def delayed(server: str, round_trip: float) -> AsyncIterator[str]:
    """Gives the URL that reaches `server` with this many seconds added to each round trip."""
    url = yarl.URL(server)

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            await asyncio.sleep(round_trip)  # TCP's own handshake takes one.
            answers, requests = await asyncio.open_connection(url.host, url.port)
            with contextlib.closing(requests):
                delay = round_trip / 2
                await asyncio.gather(_copy(reader, requests, delay), _copy(answers, writer, delay))

    listener = await asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024)
    with contextlib.closing(listener):
        yield str(url.with_port(listener.sockets[0].getsockname()[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := await reader.read(2**20):
                under_way.put_nowait((time.monotonic() + delay, chunk))
        under_way.put_nowait((time.monotonic() + delay, b""))

    async def deliver() -> None:
        while True:
            due, chunk = await under_way.get()
            await asyncio.sleep(due - time.monotonic())
            if not chunk or writer.is_closing():
                return writer.close()
            writer.write(chunk)

    await asyncio.gather(receive(), deliver())
