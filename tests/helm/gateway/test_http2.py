"""The cases of HTTP/2 that Helm seldom reaches. Every test that runs Helm covers the others."""

import asyncio
import contextlib
import socket

import pytest
from h2 import events
from h2.connection import H2Connection
from h2.settings import SettingCodes

from helmrunner.helm.gateway.http2 import Connection
from helmrunner.helm.gateway.messages import Reply


class Client(H2Connection):
    def __init__(self):
        super().__init__()
        self.cancelled = asyncio.Event()
        self.started = 0

    async def handle(self, _method, target, _headers, read_body):
        self.started += 1
        if target == "/broken":
            raise ValueError
        yield Reply(200, b"x" * 100_000 if target == "/large" else await read_body())
        if target == "/watch":
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()

    def ask(self, path, *, end_stream=True):
        headers = {":method": "POST", ":scheme": "https", ":authority": "gateway", ":path": path}
        self.send_headers(id_ := self.get_next_available_stream_id(), headers.items(), end_stream)
        return id_

    async def until(self, type_):
        """Sends what is queued, and returns the bytes of bodies until such an event."""
        seen = []
        while not any(isinstance(event, type_) for event in seen):
            self.writer.write(self.data_to_send())
            if not (data := await self.reader.read(2**20)):
                raise ConnectionResetError
            seen += self.receive_data(data)
        return b"".join(each.data for each in seen if isinstance(each, events.DataReceived))

    async def rest(self):
        self.ping(bytes(8))
        return await self.until(events.PingAckReceived)


@pytest.fixture
async def client():
    ours, theirs = socket.socketpair()
    client, loop = Client(), asyncio.get_running_loop()
    _, server = await loop.connect_accepted_socket(lambda: Connection(client.handle), theirs)
    client.reader, client.writer = await asyncio.open_connection(sock=ours)
    client.initiate_connection()
    await client.rest()
    with contextlib.closing(client.writer):
        yield client
    await server.close()


async def test_a_body_may_come_in_pieces(client):
    client.send_data(id_ := client.ask("/", end_stream=False), b"one ")
    await client.rest()
    client.send_data(id_, b"two", end_stream=True, pad_length=2)
    assert await client.until(events.StreamEnded) == b"one two"


async def test_no_header_reaches_a_debug_log(client, caplog):
    caplog.set_level("DEBUG")
    client.ask("/private")
    await client.until(events.StreamEnded)
    assert "private" not in caplog.text


async def test_thousands_of_requests_may_be_open_on_one_connection(client):
    assert client.remote_settings.max_concurrent_streams >= 10_000


async def test_a_reply_waits_for_both_windows(client):
    client.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 10})
    await client.rest()
    id_ = client.ask("/large")
    assert len(await client.until(events.DataReceived)) == 10

    client.increment_flow_control_window(100_000, id_)
    assert len(await client.until(events.DataReceived) + await client.rest()) == 65_535 - 10

    client.increment_flow_control_window(100_000)
    assert len(await client.until(events.StreamEnded)) == 100_000 - 65_535


@pytest.mark.parametrize("by", ["reset", "goodbye", "close"])
async def test_a_watch_ends_with_its_request(client, by):
    id_ = client.ask("/watch")
    await client.until(events.ResponseReceived)
    ends = {"reset": lambda: client.reset_stream(id_), "goodbye": client.close_connection}
    ends.get(by, client.writer.close)()
    client.writer.write(client.data_to_send())
    await client.cancelled.wait()


async def test_a_burst_is_spread_over_turns_of_the_event_loop(client):
    for number in range(200):
        client.ask("/" + str(number).zfill(400))
    client.writer.write(client.data_to_send())
    while (before := client.started) < 200:
        await asyncio.sleep(0)
        assert client.started - before < 40
    await client.rest()


async def test_an_error_ends_only_its_own_request(client):
    client.ask("/broken")
    await client.until(events.StreamReset)
    client.ask("/")
    await client.until(events.StreamEnded)


async def test_a_broken_frame_closes_the_connection(client, caplog):
    client.writer.write(bytes(9))  # Data that belongs to no request.
    with pytest.raises(ConnectionError):
        await client.rest()
    assert "closing an HTTP/2 connection" in caplog.text
