"""Limits concurrent requests, because each one in a burst would open its own TLS connection."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

_MAX_WAIT_SECONDS = 2.0
"""After this a request is sent without a slot, so that hanging ones cannot block Lease renewal."""


class BurstLimit:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(16)

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        taken = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_MAX_WAIT_SECONDS if self._slots.locked() else None):
                taken = await self._slots.acquire()
        try:
            yield
        finally:
            if taken:
                self._slots.release()
