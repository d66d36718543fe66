"""How many actions run at once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

IDLE_SECONDS = 0.4


class Capacity:
    """Bounds working actions, and apart from them those that only wait for the cluster."""

    def __init__(self, *, working: int, waiting: int) -> None:
        self._working = asyncio.Semaphore(working)
        self._waiting = asyncio.Semaphore(waiting)

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator["Slot"]:
        await self._working.acquire()
        slot = Slot(self._working, self._waiting)
        try:
            yield slot
        finally:
            slot.free()


class Slot:
    def __init__(self, working: asyncio.Semaphore, waiting: asyncio.Semaphore) -> None:
        self._held = working
        self._waiting = waiting
        self._moving: asyncio.Task[None] | None = None

    def step_aside_when(self, waiting_since: Callable[[], float | None]) -> None:
        """Makes room for another action once this one has been waiting for a moment."""
        self._moving = asyncio.create_task(self._step_aside(waiting_since))

    def free(self) -> None:
        if self._moving:
            self._moving.cancel()
        self._held.release()

    async def _step_aside(self, waiting_since: Callable[[], float | None]) -> None:
        while (since := waiting_since()) is None or time.monotonic() - since < IDLE_SECONDS:
            await asyncio.sleep(IDLE_SECONDS / 2)
        await self._waiting.acquire()
        self._held.release()
        self._held = self._waiting
