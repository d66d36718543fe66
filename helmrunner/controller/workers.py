"""Running a reconciler over the keys that are due."""

import asyncio
import contextvars
import logging
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from helmrunner.api.resources import Key
from helmrunner.controller import logs
from helmrunner.controller.queue import Priority, WorkQueue
from helmrunner.controller.settings import Settings
from helmrunner.kube.errors import KubeError

_log = logging.getLogger(__name__)

SWEEPS_AT_ONCE = 4
SLOW_SWEEP = 2.0
"""Seconds after which a sweep is taken to be waiting, and lets the next one begin."""
SHORTEST_INTERVAL = 0.5
"""So that `interval: 0s` cannot make the controller spin."""


@dataclass(frozen=True)
class Next:
    """When a key is to be reconciled again, unless something triggers it sooner."""

    kind: Literal["after", "backoff", "now", "done"]
    seconds: float = 0.0
    jitter: bool = False

    @classmethod
    def after(cls, seconds: float, jitter: bool = True) -> "Next":
        """As a sweep."""
        return cls("after", seconds, jitter)

    @classmethod
    def backoff(cls) -> "Next":
        """After a delay that doubles until the key has any other result."""
        return cls("backoff")

    @classmethod
    def now(cls) -> "Next":
        return cls("now")

    @classmethod
    def done(cls) -> "Next":
        """Only on a trigger."""
        return cls("done")


Reconcile = Callable[[Key], Awaitable[Next]]


class Workers:
    """Runs `reconcile` in one task per key, real changes first.

    Sweeps begin a few at a time, and never hold more than half of `concurrency`.
    """

    def __init__(
        self, name: str, reconcile: Reconcile, *, concurrency: int, settings: Settings
    ) -> None:
        self.name = name
        self._reconcile = reconcile
        self._concurrency = concurrency
        self._settings = settings
        self._queue = WorkQueue(self._wake)
        self._running: dict[Key, asyncio.Task[None]] = {}
        self._sweeps: set[Key] = set()
        self._fresh_sweeps: dict[Key, asyncio.TimerHandle] = {}
        self._retry_delays: dict[Key, float] = {}
        self._accepting = False
        self._waking = False

    @property
    def depth(self) -> int:
        """How many keys are due and have no worker yet."""
        return len(self._queue)

    def enqueue(self, key: Key, *, sweep: bool = False) -> None:
        self._queue.add(key, Priority.SWEEP if sweep else Priority.CHANGE)

    def is_sweep(self, key: Key) -> bool:
        """Whether the running reconcile began as a sweep, and no change has come in since."""
        return key in self._sweeps and not self._queue.changed_since_taken(key)

    def start(self) -> None:
        self._accepting = True
        self._wake()

    async def stop(self, timeout: float) -> None:
        """Begins nothing more, and cancels what is still running after `timeout` seconds."""
        self._accepting = False
        if not self._running:
            return
        _, late = await asyncio.wait(self._running.values(), timeout=timeout)
        if late:
            _log.warning("cancelling %s: %s", self.name, ", ".join(map(str, self._running)))
            for task in late:
                task.cancel()
            await asyncio.wait(late)

    def _wake(self) -> None:
        # Deferred, so that a burst of keys is ordered by priority before any of them begins.
        if self._accepting and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_soon(self._dispatch, context=contextvars.Context())

    def _dispatch(self) -> None:
        self._waking = False
        while self._accepting and len(self._running) < self._concurrency:
            key = self._queue.take(Priority.CHANGE) or self._take_sweep()
            if key is None:
                return
            self._running[key] = asyncio.create_task(self._run(key), name=f"{self.name} {key}")

    def _take_sweep(self) -> Key | None:
        share = max(1, self._concurrency // 2)
        if len(self._fresh_sweeps) >= SWEEPS_AT_ONCE or len(self._sweeps) >= share:
            return None
        if key := self._queue.take(Priority.SWEEP):
            self._sweeps.add(key)
            loop = asyncio.get_running_loop()
            self._fresh_sweeps[key] = loop.call_later(SLOW_SWEEP, self._make_way, key)
        return key

    def _make_way(self, key: Key) -> None:
        if timer := self._fresh_sweeps.pop(key, None):
            timer.cancel()
        self._wake()

    async def _run(self, key: Key) -> None:
        logs.attach(self.name, key)
        result = Next.backoff()
        try:
            result = await self._reconcile(key)
        except KubeError as error:
            _log.error("reconcile failed: %s", error)
        except Exception:
            _log.exception("reconcile failed unexpectedly")
        finally:
            del self._running[key]
            self._sweeps.discard(key)
            self._make_way(key)
            self._queue.release(key)
            self._schedule(key, result)

    def _schedule(self, key: Key, result: Next) -> None:
        settings = self._settings
        previous_delay = self._retry_delays.pop(key, 0.0)
        match result.kind:
            case "backoff":
                delay = min(
                    previous_delay * 2 or settings.min_retry_delay, settings.max_retry_delay
                )
                self._retry_delays[key] = delay
                self._queue.add_after(key, Priority.CHANGE, delay)
            case "after":
                spread = settings.interval_jitter_percentage / 100 if result.jitter else 0
                delay = _jittered(result.seconds * (1 - spread), result.seconds * (1 + spread))
                self._queue.add_after(key, Priority.SWEEP, max(delay, SHORTEST_INTERVAL))
            case "now":
                self._queue.add(key, Priority.CHANGE)


def _jittered(least: float, most: float) -> float:
    """Ends on a whole second if it can: a dozen passes together cost far less than one by one."""
    now = asyncio.get_running_loop().time()
    seconds = range(math.ceil(now + least), math.floor(now + most) + 1)
    return random.choice(seconds) - now if len(seconds) > 2 else random.uniform(least, most)
