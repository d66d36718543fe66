"""Server-sent events that last only as long as the caller's token and permission."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import Any

from fastapi import Response
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from helmrunner.server.context import Grant, Services
from helmrunner.server.http import errors
from helmrunner.server.http.errors import HttpError

StreamEvent = tuple[str, BaseModel | None]
"""Its name, and its data."""

MEDIA_TYPE = "text/event-stream"
_MOST_PER_USER = 100
_LAST_WORD_SECONDS = 2.0
_HEADERS = [(b"content-type", MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]


def route_options(description: str) -> dict[str, Any]:
    """The arguments of a route that answers with an `EventStream`."""
    answer = {"description": description, "content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}
    return {"response_class": Response, "responses": {200: answer}}


class EventStream(Response):
    """An error before the first event is an HTTP status; a later one is the last event."""

    def __init__(
        self,
        events: AsyncGenerator[StreamEvent],
        server: Services,
        user: str,
        confirm: Callable[[], Awaitable[object]],
    ) -> None:
        super().__init__()
        self._events = events
        self._server = server
        self._user = user
        self._confirm = confirm

    @classmethod
    def under(cls, grant: Grant, events: AsyncGenerator[StreamEvent]) -> "EventStream":
        return cls(events, grant.server, grant.caller.user.name, grant.confirm)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(name: str, data: BaseModel | None = None) -> None:
            text = f"event: {name}\ndata: {data.model_dump_json() if data else '{}'}\n\n"
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        with self._counted():
            async with contextlib.aclosing(self._events):
                first = await anext(self._events)
                await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS]})
                await write(*first)
                error = await self._until_end(write, receive)
        with contextlib.suppress(TimeoutError):  # The client may have stopped reading.
            async with asyncio.timeout(_LAST_WORD_SECONDS):
                if isinstance(error, Exception):
                    await write("error", errors.describe(error))
                await send({"type": "http.response.body", "body": b""})

    async def _until_end(
        self, write: Callable[..., Awaitable[None]], receive: Receive
    ) -> BaseException | None:
        seconds = self._server.settings.recheck_seconds

        async def relay() -> None:
            async for event in self._events:
                await write(*event)

        async def recheck() -> None:
            while True:
                await asyncio.sleep(seconds)
                await self._confirm()

        # Apart from the recheck, which a client that reads slowly must not be able to put off.
        async def beat() -> None:
            while True:
                await asyncio.sleep(seconds)
                await write("heartbeat")

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async def stop() -> None:
            await self._server.stopping.wait()
            raise HttpError(503, "the server is stopping")

        tasks = [asyncio.create_task(each()) for each in (relay, recheck, beat, listen, stop)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().exception()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        counts, user = self._server.streams, self._user
        if counts.get(user, 0) >= _MOST_PER_USER:
            raise HttpError(429, f"{user} already has {_MOST_PER_USER} streams open")
        counts[user] = counts.get(user, 0) + 1
        try:
            yield
        finally:
            counts[user] -= 1
            if not counts[user]:
                del counts[user]
