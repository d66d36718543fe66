"""The cases of HTTP/2 that Helm seldom reaches. Every test that runs Helm covers the others."""

import asyncio
import contextlib
import socket

import pytest

from helmrunner.helm.gateway.http2 import connection as h2
from helmrunner.helm.gateway.http2 import hpack
from helmrunner.helm.gateway.http2.connection import frame
from helmrunner.helm.gateway.messages import Reply

WHOLE = h2.END_HEADERS | h2.END_STREAM
PING = frame(h2.PING, 0, 0, b"12345678")
PONG = (h2.PING, h2.ACK, 0, b"12345678")


def block(path):
    return hpack.encode([(":method", "POST"), (":path", path)])


class Client:
    def __init__(self):
        self.cancelled = asyncio.Event()

    async def handle(self, _method, target, _headers, read_body):
        if target == "/broken":
            raise ValueError
        yield Reply(200, b"x" * 100_000 if target == "/large" else await read_body())
        if target == "/watch":
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()

    async def until(self, last):
        """The frames up to one that starts like `last`."""
        frames = []
        while not frames or frames[-1][: len(last)] != last:
            head = await self.reader.readexactly(9)
            payload = await self.reader.readexactly(int.from_bytes(head[:3]))
            frames.append((head[3], head[4], int.from_bytes(head[5:]), payload))
        return frames

    async def body_until(self, last):
        return b"".join(each[3] for each in await self.until(last) if each[0] == h2.DATA)


@pytest.fixture
async def client():
    ours, theirs = socket.socketpair()
    client, loop = Client(), asyncio.get_running_loop()
    _, server = await loop.connect_accepted_socket(lambda: h2.Connection(client.handle), theirs)
    client.reader, client.writer = await asyncio.open_connection(sock=ours)
    client.writer.write(h2.PREFACE)
    with contextlib.closing(client.writer):
        yield client
    await server.close()


async def test_a_request_may_be_padded_and_come_in_pieces(client):
    start, rest = block("/")[:5], block("/")[5:]
    sent = frame(h2.HEADERS, h2.PADDED | h2.PRIORITY, 1, b"\x01" + bytes(5) + start + b"\0")
    sent += frame(h2.CONTINUATION, h2.END_HEADERS, 1, rest) + frame(h2.DATA, 0, 1, b"one ")
    sent += frame(h2.DATA, h2.PADDED | h2.END_STREAM, 1, b"\x02two\0\0")
    client.writer.write(PING + sent[:12])
    await client.until(PONG)
    client.writer.write(sent[12:])
    assert await client.body_until((h2.DATA, h2.END_STREAM, 1)) == b"one two"


async def test_a_reply_waits_for_both_windows(client):
    client.writer.write(frame(h2.SETTINGS, 0, 0, b"\0\4" + (10).to_bytes(4)))
    client.writer.write(frame(h2.HEADERS, WHOLE, 1, block("/large")))
    assert len(await client.body_until((h2.DATA,))) == 10

    client.writer.write(frame(h2.WINDOW_UPDATE, 0, 1, (100_000).to_bytes(4)))
    body = await client.body_until((h2.DATA,))
    client.writer.write(PING)
    assert len(body + await client.body_until(PONG)) == 65_535 - 10

    client.writer.write(frame(h2.WINDOW_UPDATE, 0, 0, (100_000).to_bytes(4)))
    assert len(await client.body_until((h2.DATA, h2.END_STREAM, 1))) == 100_000 - 65_535


@pytest.mark.parametrize("by", ["reset", "close"])
async def test_a_watch_ends_with_its_request(client, by):
    client.writer.write(frame(h2.HEADERS, WHOLE, 1, block("/watch")))
    await client.until((h2.HEADERS, h2.END_HEADERS, 1))
    if by == "reset":
        client.writer.write(frame(h2.RST_STREAM, 0, 1, bytes(4)))
    else:
        client.writer.close()
    await client.cancelled.wait()


async def test_an_error_ends_only_its_own_request(client):
    client.writer.write(frame(h2.HEADERS, WHOLE, 1, block("/broken")))
    await client.until((h2.RST_STREAM, 0, 1))
    client.writer.write(frame(h2.HEADERS, WHOLE, 3, block("/")))
    await client.until((h2.DATA, h2.END_STREAM, 3))


@pytest.mark.parametrize(
    "sent",
    [
        frame(h2.DATA, 0, 1, bytes(20_000)),
        frame(h2.HEADERS, 0, 1, b"") + frame(h2.CONTINUATION, 0, 1, bytes(16_000)) * 5,
        frame(h2.HEADERS, 0, 1, b"") + PING,
        frame(h2.HEADERS, WHOLE, 1, b""),
        frame(h2.HEADERS, WHOLE | h2.PADDED, 1, b"\x09"),
        frame(h2.HEADERS, h2.END_HEADERS, 1, block("/")) * 2,
        frame(h2.SETTINGS, 0, 0, b"\0"),
    ],
    ids=["large", "endless", "interrupted", "empty", "padding", "reused id", "settings"],
)
async def test_a_broken_frame_closes_the_connection(client, sent):
    client.writer.write(sent + PING)
    with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
        await client.until(PONG)
