"""Answers the requests of one HTTP/2 connection.

Helm writes all objects of a kind at once. Over HTTP/1.1 each of those requests would take a
connection, with an open file at both ends and 600 KiB of buffers at ours.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.helm.gateway.messages import Reply

_WINDOW = 2**30
"""More than any request's body, so that Helm never waits to send one."""
_SETTINGS = {
    # A client opens another connection for each request beyond this.
    SettingCodes.MAX_CONCURRENT_STREAMS: 100_000,
    SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW,
}
# h2's checks of headers are slow, and the gateway passes on only a few that it knows.
_CONFIGURATION = H2Configuration(
    client_side=False,
    header_encoding="latin-1",
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
)
_PIECE_BYTES = 2**10
"""A turn of the event loop starts the requests of one such piece. A whole burst would block it."""

_log = logging.getLogger(__name__)
# hpack's debug lines quote each header, and so the channel's token.
logging.getLogger("hpack").setLevel(logging.INFO)

Answer = AsyncGenerator[Reply | bytes, None]
"""A reply, and then more of its body."""
Handler = Callable[[str, str, Mapping[str, str], Callable[[], Awaitable[bytes]]], Answer]
"""Gets the method, the target, the headers by lower-case name, and a function to read the body."""


@dataclass(eq=False, repr=False)
class _Stream:
    body: list[bytes] = field(default_factory=list)
    complete: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] = field(init=False)

    async def read(self) -> bytes:
        await self.complete.wait()
        chunks, self.body = self.body, []
        return b"".join(chunks)


class Connection(asyncio.Protocol):
    """Answers each request in a task, which is cancelled if the client gives the request up."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._h2 = H2Connection(_CONFIGURATION)
        self._h2.local_settings = Settings(client=False, initial_values=_SETTINGS)
        self._streams: dict[int, _Stream] = {}
        self._window_grew = asyncio.Event()
        self._flush_pending = False
        self._incoming = bytearray()
        self._congested = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(_WINDOW)
        self._flush_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        self._abort()

    def pause_writing(self) -> None:
        self._congested = True
        self._throttle()

    def resume_writing(self) -> None:
        self._congested = False
        self._throttle()

    def data_received(self, data: bytes) -> None:
        turn_pending = bool(self._incoming)
        self._incoming += data
        if not turn_pending:
            self._take_turn()

    def _take_turn(self) -> None:
        running, size = len(self._streams), _PIECE_BYTES
        try:
            while self._incoming and len(self._streams) == running:
                piece = bytes(self._incoming[:size])
                del self._incoming[:size]
                size *= 2  # Another piece follows only within a long body.
                for event in self._h2.receive_data(piece):
                    self._handle(event)
        except ProtocolError as error:
            # The error's text may quote a header, such as the token.
            _log.warning("closing an HTTP/2 connection to the gateway: %s", type(error).__name__)
            self._abort()
        if self._incoming:
            asyncio.get_running_loop().call_soon(self._take_turn)
        self._throttle()
        self._flush_soon()

    def _throttle(self) -> None:
        """Reads nothing while requests or answers pile up, so that neither takes ever more room."""
        if self._transport.is_closing():
            return
        if self._congested or self._incoming:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    async def close(self) -> None:
        self._abort()
        await cancel_and_wait(*(stream.task for stream in self._streams.values()))

    def _abort(self) -> None:
        self._incoming.clear()
        self._transport.abort()
        for stream in self._streams.values():
            stream.task.cancel()

    def _handle(self, event: events.Event) -> None:
        stream = self._streams.get(getattr(event, "stream_id", 0))
        match event:
            case events.RequestReceived(stream_id=id_):
                stream = self._streams[id_] = _Stream()
                headers = dict(cast(list[tuple[str, str]], event.headers))
                stream.task = asyncio.create_task(self._answer(id_, stream, headers))
                stream.task.add_done_callback(lambda _: self._streams.pop(id_))
            case events.DataReceived():
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                if stream:  # A refused request has ended before its body.
                    stream.body.append(event.data)
            case events.StreamEnded() if stream:
                stream.complete.set()
            case events.StreamReset() if stream:
                stream.task.cancel()
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                self._window_grew.set()
            case events.ConnectionTerminated():
                self._abort()

    async def _answer(self, id_: int, stream: _Stream, headers: Mapping[str, str]) -> None:
        try:
            answer = self._handler(headers[":method"], headers[":path"], headers, stream.read)
            async with contextlib.aclosing(answer):
                async for part in answer:
                    if isinstance(part, Reply):
                        own = ((name.lower(), value) for name, value in part.headers)
                        self._h2.send_headers(id_, [(":status", str(part.status)), *own])
                        self._flush_soon()
                    await self._send(id_, part.body if isinstance(part, Reply) else part)
            self._h2.end_stream(id_)
        except Exception:
            _log.exception("the gateway could not answer a request")
            with contextlib.suppress(ProtocolError):
                self._h2.reset_stream(id_, ErrorCodes.INTERNAL_ERROR)
        self._flush_soon()

    async def _send(self, id_: int, data: bytes) -> None:
        at = 0
        while at < len(data):
            size = min(self._h2.local_flow_control_window(id_), self._h2.max_outbound_frame_size)
            if size > 0:
                self._h2.send_data(id_, data[at : at + size])
                self._flush_soon()
                at += size
            else:
                self._window_grew.clear()
                await self._window_grew.wait()

    def _flush_soon(self) -> None:
        """The frames of one turn of the loop take one write together."""
        if not self._flush_pending:
            self._flush_pending = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_pending = False
        if (frames := self._h2.data_to_send()) and not self._transport.is_closing():
            self._transport.write(frames)
