"""The frames and the flow control of one HTTP/2 connection (RFC 9113)."""

import asyncio
import contextlib
import logging
import struct
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import cast

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.helm.gateway.http2 import hpack
from helmrunner.helm.gateway.http2.hpack import ProtocolError
from helmrunner.helm.gateway.messages import Reply

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 8, 9
END_STREAM, ACK, END_HEADERS, PADDED, PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
MAX_CONCURRENT_STREAMS, INITIAL_WINDOW_SIZE = 3, 4
_INTERNAL_ERROR = 2

_FRAME_HEAD = struct.Struct(">LBL")
"""The length and the type share the first number."""
_SETTING = struct.Struct(">HL")
_FRAME_BYTES = 2**14
_HEADER_BYTES = 2**16
_DEFAULT_WINDOW = 2**16 - 1
_OUR_WINDOW = 2**30
"""More than any request's body, so only the connection's window needs renewing."""
_STREAMS = 100_000
"""A client opens another connection for each request beyond this."""

_log = logging.getLogger(__name__)

Answer = AsyncGenerator[Reply | bytes, None]
"""A reply, and then more of its body."""
Handler = Callable[[str, str, Mapping[str, str], Callable[[], Awaitable[bytes]]], Answer]
"""Gets the method, the target, the headers by lower-case name, and a function to read the body."""


@dataclass(eq=False, repr=False)
class _Stream:
    id: int
    window: int
    """How much more the client accepts on this stream."""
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
        self._decoder = hpack.Decoder()
        self._streams: dict[int, _Stream] = {}
        self._newest_id = 0
        self._incoming, self._outgoing = b"", bytearray()
        self._has_preface = False
        self._unfinished_headers: tuple[int, int, bytes] | None = None
        """The stream, flags and block of a HEADERS frame that is to be continued."""
        self._window = self._initial_window = _DEFAULT_WINDOW
        self._window_grew = asyncio.Event()
        self._received = 0
        """The bytes of bodies since our window was last renewed."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        settings = (MAX_CONCURRENT_STREAMS, _STREAMS), (INITIAL_WINDOW_SIZE, _OUR_WINDOW)
        self._send(SETTINGS, 0, 0, b"".join(_SETTING.pack(*each) for each in settings))
        self._send(WINDOW_UPDATE, 0, 0, _OUR_WINDOW.to_bytes(4))

    def connection_lost(self, exc: Exception | None) -> None:
        for stream in self._streams.values():
            stream.task.cancel()

    def pause_writing(self) -> None:
        # A client that does not read must not make us buffer ever more answers.
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        try:
            self._incoming = self._read_frames(self._incoming + data)
        except (ProtocolError, struct.error) as error:
            _log.warning("closing an HTTP/2 connection to the gateway: %s", error)
            self._transport.abort()

    async def close(self) -> None:
        self._transport.abort()
        await cancel_and_wait(*(stream.task for stream in self._streams.values()))

    def _read_frames(self, data: bytes) -> bytes:
        """Handles the complete frames, and returns the rest."""
        at = 0
        if not self._has_preface:
            if not PREFACE.startswith(data[: len(PREFACE)]):
                raise ProtocolError("it does not start with the preface")
            if len(data) < len(PREFACE):
                return data
            self._has_preface, at = True, len(PREFACE)
        while (start := at + _FRAME_HEAD.size) <= len(data):
            length_and_type, flags, id_ = _FRAME_HEAD.unpack_from(data, at)
            length, type_ = divmod(length_and_type, 256)
            if length > _FRAME_BYTES:
                raise ProtocolError("a frame is too large")
            if start + length > len(data):
                break
            at = start + length
            self._on_frame(type_, flags, id_ & 0x7FFFFFFF, data[start:at])
        return data[at:]

    def _on_frame(self, type_: int, flags: int, id_: int, payload: bytes) -> None:
        stream = self._streams.get(id_)
        if unfinished := self._unfinished_headers:
            if (type_, id_) != (CONTINUATION, unfinished[0]):
                raise ProtocolError("a header block is interrupted")
            self._on_headers(id_, unfinished[1] | flags & END_HEADERS, unfinished[2] + payload)
        elif type_ == HEADERS:
            self._on_headers(id_, flags, _unpadded(flags, payload)[5 if flags & PRIORITY else 0 :])
        elif type_ == DATA:
            self._on_data(stream, flags, payload)
        elif type_ == RST_STREAM and stream:
            stream.task.cancel()
        elif type_ == SETTINGS and not flags & ACK:
            self._on_settings(dict(_SETTING.iter_unpack(payload)))
        elif type_ == PING and not flags & ACK:
            self._send(PING, ACK, 0, payload)
        elif type_ == WINDOW_UPDATE:
            more = int.from_bytes(payload) & 0x7FFFFFFF
            if stream:
                stream.window += more
            elif id_ == 0:
                self._window += more
            self._window_grew.set()

    def _on_headers(self, id_: int, flags: int, block: bytes) -> None:
        if len(block) > _HEADER_BYTES:
            raise ProtocolError("the headers are too large")
        self._unfinished_headers = None if flags & END_HEADERS else (id_, flags, block)
        if self._unfinished_headers:
            return
        headers = dict(self._decoder.decode(block))
        if id_ <= self._newest_id or not {":method", ":path"} <= headers.keys():
            raise ProtocolError("the headers do not start a request")
        self._newest_id = id_
        stream = self._streams[id_] = _Stream(id_, self._initial_window)
        if flags & END_STREAM:
            stream.complete.set()
        stream.task = asyncio.create_task(self._answer(stream, headers))
        stream.task.add_done_callback(lambda _: self._streams.pop(id_))

    def _on_data(self, stream: _Stream | None, flags: int, payload: bytes) -> None:
        self._received += len(payload)
        if self._received > _OUR_WINDOW // 2:
            self._send(WINDOW_UPDATE, 0, 0, self._received.to_bytes(4))
            self._received = 0
        if stream:  # A refused request has ended before its body.
            stream.body.append(_unpadded(flags, payload))
            if flags & END_STREAM:
                stream.complete.set()

    def _on_settings(self, settings: Mapping[int, int]) -> None:
        growth = settings.get(INITIAL_WINDOW_SIZE, self._initial_window) - self._initial_window
        self._initial_window += growth
        for stream in self._streams.values():
            stream.window += growth
        self._window_grew.set()
        self._send(SETTINGS, ACK, 0, b"")

    async def _answer(self, stream: _Stream, headers: Mapping[str, str]) -> None:
        answer = self._handler(headers[":method"], headers[":path"], headers, stream.read)
        try:
            async with contextlib.aclosing(answer):
                async for part in answer:
                    if isinstance(part, Reply):
                        self._send_headers(stream, part)
                    await self._send_data(stream, part.body if isinstance(part, Reply) else part)
        except Exception:
            _log.exception("the gateway could not answer a request")
            self._send(RST_STREAM, 0, stream.id, _INTERNAL_ERROR.to_bytes(4))
        else:
            self._send(DATA, END_STREAM, stream.id, b"")

    def _send_headers(self, stream: _Stream, reply: Reply) -> None:
        block = hpack.encode([(":status", str(reply.status)), *reply.headers])
        for at in range(0, len(block), _FRAME_BYTES):
            flags = END_HEADERS if at + _FRAME_BYTES >= len(block) else 0
            type_ = CONTINUATION if at else HEADERS
            self._send(type_, flags, stream.id, block[at : at + _FRAME_BYTES])

    async def _send_data(self, stream: _Stream, data: bytes) -> None:
        at = 0
        while at < len(data):
            size = min(len(data) - at, _FRAME_BYTES, stream.window, self._window)
            if size <= 0:
                self._window_grew.clear()
                await self._window_grew.wait()
                continue
            self._send(DATA, 0, stream.id, data[at : at + size])
            stream.window -= size
            self._window -= size
            at += size

    def _send(self, type_: int, flags: int, id_: int, payload: bytes) -> None:
        """Queues a frame. Those of one turn of the loop take one write together."""
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outgoing += frame(type_, flags, id_, payload)

    def _flush(self) -> None:
        frames, self._outgoing = self._outgoing, bytearray()
        if not self._transport.is_closing():
            self._transport.write(frames)


def frame(type_: int, flags: int, id_: int, payload: bytes) -> bytes:
    return _FRAME_HEAD.pack(len(payload) << 8 | type_, flags, id_) + payload


def _unpadded(flags: int, payload: bytes) -> bytes:
    if not flags & PADDED:
        return payload
    if not payload or payload[0] >= len(payload):
        raise ProtocolError("a frame has more padding than bytes")
    return payload[1 : len(payload) - payload[0]]
