"""Remembering the API server's answers for a moment."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_MOST = 20_000


class AsyncTTLCache(Generic[T]):
    """Those who ask at once share one request. An error is not remembered."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._known: OrderedDict[Hashable, tuple[float, asyncio.Task[T]]] = OrderedDict()

    async def get(self, question: Hashable, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        now = time.monotonic()
        while self._known and (len(self._known) >= _MOST or self._oldest() <= now - self._seconds):
            self._known.popitem(last=False)
        if question not in self._known:
            task = asyncio.create_task(ask())
            task.add_done_callback(lambda done: self._forget_failure(question, done))
            self._known[question] = now, task
        return await asyncio.shield(self._known[question][1])

    def _oldest(self) -> float:
        return next(iter(self._known.values()))[0]

    def _forget_failure(self, question: Hashable, task: asyncio.Task[T]) -> None:
        if task.cancelled() or task.exception():
            self._known.pop(question, None)
