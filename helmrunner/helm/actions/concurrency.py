"""Limits how many actions run at once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Literal, NamedTuple

IDLE_SECONDS = 0.4

State = Literal["queued", "working", "waiting"]


class Times(NamedTuple):
    queued: float
    working: float
    waiting: float


class Capacity:
    """Has one limit for working actions, and another for those that only wait for the cluster."""

    def __init__(
        self, *, working: int, waiting: int, on_end: Callable[[Times], None] = lambda _: None
    ) -> None:
        self._working = asyncio.Semaphore(working)
        self._waiting = asyncio.Semaphore(waiting)
        self.counts: dict[State, int] = {"queued": 0, "working": 0, "waiting": 0}
        self.on_end = on_end

    @contextlib.asynccontextmanager
    async def slot(self, may_start: Callable[[], None] | None = None) -> AsyncIterator["Slot"]:
        """Waits for a free slot, then calls `may_start`, which may refuse by raising."""
        queued_at = time.monotonic()
        self.counts["queued"] += 1
        try:
            await self._working.acquire()
        finally:
            self.counts["queued"] -= 1
        slot, started_at = Slot(self._working, self._waiting, self.counts), time.monotonic()
        with contextlib.ExitStack() as stack:
            stack.callback(slot.free)
            if may_start:
                may_start()
            try:
                yield slot
            finally:
                working = time.monotonic() - started_at - slot.seconds_waited
                self.on_end(Times(started_at - queued_at, working, slot.seconds_waited))


class Slot:
    """One action's place under the limits."""

    def __init__(
        self, working: asyncio.Semaphore, waiting: asyncio.Semaphore, counts: dict[State, int]
    ) -> None:
        self._limits = {"working": working, "waiting": waiting}
        self._state: State = "working"
        self._counts = counts
        self._counts["working"] += 1
        self._tasks: list[asyncio.Task[None]] = []
        self._pauses: dict[float, float] = {}
        """The length of each pause so far, by the time when it began."""

    @property
    def seconds_waited(self) -> float:
        return sum(self._pauses.values())

    def move_to_waiting_when(self, waiting_since: Callable[[], float | None]) -> None:
        """Moves the action to the waiting limit once it has been idle for `IDLE_SECONDS`."""
        self._tasks.append(asyncio.create_task(self._measure_pauses(waiting_since)))

    def free(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._leave()

    def _leave(self) -> None:
        self._limits[self._state].release()
        self._counts[self._state] -= 1

    async def _measure_pauses(self, waiting_since: Callable[[], float | None]) -> None:
        while True:
            since = waiting_since()
            if since is not None and (pause := time.monotonic() - since) >= IDLE_SECONDS:
                if not self._pauses:
                    self._tasks.append(asyncio.create_task(self._move_to_waiting()))
                self._pauses[since] = pause
            await asyncio.sleep(IDLE_SECONDS / 2)

    async def _move_to_waiting(self) -> None:
        await self._limits["waiting"].acquire()
        self._leave()
        self._state = "waiting"
        self._counts["waiting"] += 1
