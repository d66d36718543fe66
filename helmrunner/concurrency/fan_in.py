"""Merges several endless streams into one."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from typing import Generic, Self, TypeVar, cast

from helmrunner.concurrency.tasks import cancel_and_wait

T = TypeVar("T")


class FanIn(Generic[T]):
    """Leaving the context stops all streams. An error in one is raised to the reader."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[T | Exception] = asyncio.Queue(maxsize=64)
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_and_wait(*self._tasks.values())

    def __contains__(self, name: Hashable) -> bool:
        return name in self._tasks

    def add(self, name: Hashable, feed: AsyncIterator[T]) -> None:
        self._tasks[name] = asyncio.create_task(self._read(feed))

    async def take(self) -> list[T]:
        """Waits for one item, and returns it with all others that have arrived."""
        items = [await self._queue.get()]
        items += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
        for item in items:
            if isinstance(item, Exception):
                raise item
        return cast(list[T], items)

    async def _read(self, feed: AsyncIterator[T]) -> None:
        try:
            async for item in feed:
                await self._queue.put(item)
        except Exception as error:
            await self._queue.put(error)
