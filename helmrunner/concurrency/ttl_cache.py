"""Caches the results of asynchronous calls for a short time."""

from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from helmrunner.concurrency.single_flight import SingleFlight

T = TypeVar("T")


class _Entry(Generic[T]):
    result: T
    """Unset while the call runs."""


class AsyncTTLCache(Generic[T]):
    """Concurrent callers share one call. Errors are not cached.

    An entry's age counts from the start of its call, so a slow reply cannot prolong a permission.
    """

    def __init__(self, seconds: float) -> None:
        self._entries: TTLCache[Hashable, _Entry[T]] = TTLCache(maxsize=20_000, ttl=seconds)
        self._calls = SingleFlight[T]()

    async def get(self, question: Hashable, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        entry = self._entries.setdefault(question, _Entry())

        async def fill() -> T:
            try:
                entry.result = await ask()
            except BaseException:
                self._entries.pop(question, None)
                raise
            return entry.result

        return entry.result if hasattr(entry, "result") else await self._calls.share(entry, fill)
