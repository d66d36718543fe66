"""Keeps credentials, and renews them before they expire."""

import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import cachetools

from helmrunner.cloud.errors import CloudError
from helmrunner.concurrency.single_flight import SingleFlight

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_MAX_SECONDS = 3600
_RENEW_AFTER = 0.8
_USABLE_FOR = 0.95
_RETRY_SECONDS = 30


@dataclass(frozen=True)
class Expiring(Generic[T]):
    value: T = field(repr=False)
    expires: float
    """In seconds since the epoch. A monotonic clock would stand still while a laptop sleeps."""


@dataclass
class _Entry:
    value: Any = field(repr=False)
    renew_at: float
    usable_until: float


class TokenCache(Generic[K]):
    """Concurrent callers share one renewal. If it fails, they keep what has not expired yet."""

    def __init__(self) -> None:
        self._entries: cachetools.LRUCache[K, _Entry] = cachetools.LRUCache(2000)
        self._renewals = SingleFlight[Any]()

    async def get(self, key: K, obtain: Callable[[], Awaitable[Expiring[T]]]) -> T:
        async def renew() -> T:
            try:
                found = await obtain()
            except CloudError:
                old = self._entries.get(key)
                if old is None or time.time() >= old.usable_until:
                    raise
                old.renew_at = min(time.time() + _RETRY_SECONDS, old.usable_until)
                return cast(T, old.value)
            now = time.time()
            life = min(found.expires - now, _MAX_SECONDS)
            entry = _Entry(found.value, now + _RENEW_AFTER * life, now + _USABLE_FOR * life)
            self._entries[key] = entry
            return found.value

        entry = self._entries.get(key)
        if entry and time.time() < entry.renew_at:
            return cast(T, entry.value)
        return cast(T, await self._renewals.share(key, renew))

    def drop(self, matches: Callable[[K], bool]) -> None:
        for key in list(filter(matches, self._entries)):
            del self._entries[key]
