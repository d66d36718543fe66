"""Shares a limit on concurrent work between users."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Iterator


@contextlib.contextmanager
def counted(counts: dict[str, int], user: str) -> Iterator[None]:
    """Adds one to the user's count during the block. A user whose count is 0 has no entry."""
    counts[user] = counts.get(user, 0) + 1
    try:
        yield
    finally:
        counts[user] -= 1
        if not counts[user]:
            del counts[user]


class UserLimiter:
    """Lets only `per_user` requests of a user run or queue, so that no user fills the queue."""

    def __init__(self, *, at_once: int, per_user: int) -> None:
        self._all = asyncio.Semaphore(at_once)
        self._per_user = per_user
        self._users = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    @contextlib.asynccontextmanager
    async def take(self, user: str) -> AsyncIterator[None]:
        own = self._users.setdefault(user, asyncio.Semaphore(self._per_user))
        async with own, self._all:
            yield
