"""Runs a call once for all callers that ask for the same key, like Go's singleflight."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from helmrunner.concurrency.tasks import cancel_and_wait

T = TypeVar("T")


class SingleFlight(Generic[T]):
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[T]] = {}

    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The result or the error of `work`. A caller that is cancelled leaves it running."""
        task = self._running.get(key)
        if task is None or task.done():
            task = self._running[key] = asyncio.create_task(work())
            task.add_done_callback(lambda done: self._forget(key, done))
        return await asyncio.shield(task)

    async def share_next(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Like `share`, but never joins work that began before this call."""
        if earlier := self._running.get(key):
            await asyncio.wait([earlier])
        return await self.share(key, work)

    async def cancel(self) -> None:
        await cancel_and_wait(*self._running.values())

    def _forget(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if self._running.get(key) is task:
            del self._running[key]
        if not task.cancelled():
            task.exception()  # Retrieved here, or asyncio logs it when every caller has left.
