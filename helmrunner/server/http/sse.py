"""Server-sent events that last only as long as the caller's token and permission."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Response
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from helmrunner.concurrency.tasks import first_to_finish
from helmrunner.concurrency.user_limiter import counted
from helmrunner.server.context import Grant, Services
from helmrunner.server.http import errors
from helmrunner.server.http.errors import HttpError

StreamEvent = tuple[str, BaseModel | None]
"""An event's name and data."""

MEDIA_TYPE = "text/event-stream"
_MAX_STREAMS_PER_USER = 100
_CLOSE_SECONDS = 2.0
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
        async def write(name: str, data: BaseModel | None = None) -> None:
            text = f"event: {name}\ndata: {data.model_dump_json() if data else '{}'}\n\n"
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        streams, user = self.server.streams, self.user
        if streams.get(user, 0) >= _MAX_STREAMS_PER_USER:
            raise HttpError(429, f"{user} already has {_MAX_STREAMS_PER_USER} streams open")
        with counted(streams, user):
            async with contextlib.aclosing(self.events):
                first = await anext(self.events)
                await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS]})
                await write(*first)
                error = await self._until_end(write, receive)
        with contextlib.suppress(TimeoutError):  # The client may have stopped reading.
            async with asyncio.timeout(_CLOSE_SECONDS):
                if error:
                    await write("error", errors.describe(error))
                await send({"type": "http.response.body", "body": b""})

    async def _until_end(
        self, write: Callable[..., Awaitable[None]], receive: Receive
    ) -> Exception | None:
        async def relay() -> None:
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
