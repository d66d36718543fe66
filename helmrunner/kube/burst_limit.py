"""Smoothing bursts of requests, each of which would open a TLS connection of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

_AT_ONCE = 16
_PATIENCE_SECONDS = 2.0
"""Then a request goes anyway, so that hanging ones cannot starve a Lease's renewal."""


class BurstLimit:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_AT_ONCE)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        taken = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS if self._turns.locked() else None):
                taken = await self._turns.acquire()
        try:
            yield
        finally:
            if taken:
                self._turns.release()
