"""Sharing the previews that may run at once between users."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator


class UserLimiter:
    """Only `per_user` of a user's requests run or stand in line, so nobody waits behind more."""

    def __init__(self, *, at_once: int, per_user: int) -> None:
        self._all = asyncio.Semaphore(at_once)
        self._per_user = per_user
        self._users = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    @contextlib.asynccontextmanager
    async def take(self, user: str) -> AsyncIterator[None]:
        own = self._users.setdefault(user, asyncio.Semaphore(self._per_user))
        async with own, self._all:
            yield
