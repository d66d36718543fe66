"""Server-sent events that last only as long as the caller's token and permission."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import Response
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from helmrunner.concurrency.tasks import first_to_finish
from helmrunner.concurrency.turns import Turns
from helmrunner.concurrency.user_limiter import counted
from helmrunner.server.context import Grant, Services
from helmrunner.server.http import errors
from helmrunner.server.http.errors import HttpError

StreamEvent = tuple[str, BaseModel | None]
"""An event's name and data."""

MEDIA_TYPE = "text/event-stream"
_MAX_STREAMS_PER_USER = 100
_CLOSE_SECONDS = 2.0
_ITEMS_PER_PIECE = 500
_HEADERS = [(b"content-type", MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]


def route_options(description: str) -> dict[str, Any]:
    """The arguments of a route that answers with an `EventStream`."""
    response = {"description": description, "content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}
    return {"response_class": Response, "responses": {200: response}}


@dataclass(eq=False)
class EventStream(Response):
    """An error before the first event is an HTTP status; a later one is the last event."""

    events: AsyncGenerator[StreamEvent]
    server: Services
    user: str
    confirm: Callable[[], Awaitable[object]]

    def __post_init__(self) -> None:
        super().__init__()

    @classmethod
    def under(cls, grant: Grant, events: AsyncGenerator[StreamEvent]) -> "EventStream":
        return cls(events, grant.server, grant.caller.user.name, grant.confirm)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        write = _Writer(send, self.server.turns).write
        streams, user = self.server.streams, self.user
        if streams.get(user, 0) >= _MAX_STREAMS_PER_USER:
            raise HttpError(429, f"{user} already has {_MAX_STREAMS_PER_USER} streams open")
        with counted(streams, user):
            async with contextlib.aclosing(self.events):
                first = await anext(self.events)
                await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS]})
                error = await self._until_end(first, write, receive)
        with contextlib.suppress(TimeoutError):  # The client may have stopped reading.
            async with asyncio.timeout(_CLOSE_SECONDS):
                if error:
                    await write("error", errors.describe(error))
                await send({"type": "http.response.body", "body": b""})

    async def _until_end(
        self, first: StreamEvent, write: Callable[..., Awaitable[None]], receive: Receive
    ) -> Exception | None:
        async def relay() -> None:
            await write(*first)
            async for event in self.events:
                await write(*event)

        async def repeat(action: Callable[[], Awaitable[object]]) -> None:
            while True:
                await asyncio.sleep(self.server.settings.recheck_seconds)
                await action()

        async def until_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async def until_shutdown() -> None:
            await self.server.stopping.wait()
            raise HttpError(503, "the server is stopping")

        # Heartbeats are separate, so that a client that reads slowly cannot delay the recheck.
        recheck, heartbeat = repeat(self.confirm), repeat(lambda: write("heartbeat"))
        try:
            await first_to_finish(relay(), recheck, heartbeat, until_disconnect(), until_shutdown())
        except Exception as error:
            return error
        return None


class _Writer:
    """Writes a large event piece by piece, so that a slow client holds one piece in memory."""

    def __init__(self, send: Send, turns: Turns) -> None:
        self._send = send
        self._turns = turns
        self._lock = asyncio.Lock()
        self._piece = ""
        self._rest: Iterator[str] = iter(())

    async def write(self, name: str, data: BaseModel | None = None) -> None:
        async with self._lock:
            await self._finish()  # A write that was cancelled has left its event half sent.
            self._rest = _pieces(name, data)
            await self._finish()

    async def _finish(self) -> None:
        while piece := self._piece or next(self._rest, ""):
            self._piece = piece
            body = piece.encode()
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
            self._piece = ""
            if not piece.endswith("\n"):
                await self._turns.wait()


def _pieces(name: str, data: BaseModel | None) -> Iterator[str]:
    """The text of an event. Only the last piece ends with a line break."""
    start, items = f"event: {name}\ndata: ", getattr(data, "items", ())
    if data is None or len(items) <= _ITEMS_PER_PIECE:
        yield f"{start}{data.model_dump_json() if data else '{}'}\n\n"
        return
    opening = '"items":['
    before, _, after = data.model_copy(update={"items": []}).model_dump_json().partition(opening)
    for first in range(0, len(items), _ITEMS_PER_PIECE):
        some = data.model_copy(update={"items": items[first : first + _ITEMS_PER_PIECE]})
        text = some.model_dump_json(include={"items"}).removeprefix("{" + opening)
        yield ("," if first else start + before + opening) + text.removesuffix("]}")
    yield f"{after}\n\n"
