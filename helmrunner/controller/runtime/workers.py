"""Runs a reconciler over the keys that are due."""

import asyncio
import contextvars
import logging
import math
import random
from collections.abc import Awaitable, Callable

from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.requeue import Requeue
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.controller.metrics import instruments
from helmrunner.controller.runtime import logs
from helmrunner.controller.runtime.queue import Priority, WorkQueue
from helmrunner.controller.settings import Settings
from helmrunner.kube.errors import KubeError

_log = logging.getLogger(__name__)

PERIODIC_AT_ONCE = 4
SLOW_PERIODIC = 2.0
"""Seconds after which a periodic reconcile counts as waiting, and lets the next one begin."""
SHORTEST_INTERVAL = 0.5
"""Keeps `interval: 0s` from making the controller spin."""
GRACE_WITHOUT_ACTION = 5.0
"""Seconds that a shutdown waits for a reconcile that has begun no Helm action."""

_RESULTS: dict[str, instruments.Result] = {
    "after": "requeue_after",
    "backoff": "error",
    "now": "requeue",
    "done": "success",
}


class Stopping(Exception):
    """The controller is shutting down, so the next action is left to its successor."""


Reconcile = Callable[[Key], Awaitable[Requeue]]


class Workers:
    """Runs `reconcile` in one task per key, real changes first.

    Periodic reconciles begin a few at a time, and never use more than half of `concurrency`.
    """

    def __init__(
        self,
        name: str,
        reconcile: Reconcile,
        *,
        concurrency: int,
        settings: Settings,
        kind: str = HELM_RELEASE.kind,
    ) -> None:
        self.name = name
        self._kind = kind
        self._counts = instruments.ReconcileCounts(name.lower())
        self._reconcile = reconcile
        self._concurrency = concurrency
        self._settings = settings
        self._queue = WorkQueue(self._dispatch_soon)
        self._running: dict[Key, asyncio.Task[None]] = {}
        self._begun_at: dict[Key, float] = {}
        self._last_progress = 0.0
        self._acting: set[Key] = set()
        self._periodic: set[Key] = set()
        self._recent_periodic: dict[Key, asyncio.TimerHandle] = {}
        self._retry_delays: dict[Key, float] = {}
        self._accepting = False
        self._dispatch_pending = False

    @property
    def depth(self) -> int:
        """How many keys are due and have no worker yet."""
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def longest_reconcile(self) -> float:
        return _now() - min(self._begun_at.values()) if self._begun_at else 0.0

    @property
    def seconds_stuck(self) -> float:
        """For how long no running reconcile has ended. It is 0 while one runs a Helm action."""
        return _now() - self._last_progress if self._running and not self._acting else 0.0

    def due(self, priority: Priority) -> int:
        return self._queue.count(priority)

    def note_action(self, key: Key) -> None:
        """Has a shutdown wait for the key's reconcile, or raises `Stopping` if one has begun."""
        if not self._accepting:
            raise Stopping
        if key in self._running:
            self._acting.add(key)

    def enqueue(self, key: Key, *, periodic: bool = False) -> None:
        """Enqueues a key that has changed. With `periodic`, it is `enqueue_periodic`."""
        self._queue.add(key, Priority.PERIODIC if periodic else Priority.CHANGE)

    def enqueue_periodic(self, key: Key) -> None:
        """Enqueues the key behind those that have changed."""
        self._queue.add(key, Priority.PERIODIC)

    def is_periodic(self, key: Key) -> bool:
        """Whether the running reconcile is periodic, and no change has come in since it began."""
        return key in self._periodic and not self._queue.changed_since_taken(key)

    def start(self) -> None:
        self._accepting = True
        self._dispatch_soon()

    async def stop(self, timeout: float) -> None:
        """Begins nothing more, and cancels what is still running after `timeout` seconds."""
        self._accepting = False
        acting = set(self._acting)
        await asyncio.gather(
            self._finish(acting, timeout),
            self._finish(self._running.keys() - acting, min(timeout, GRACE_WITHOUT_ACTION)),
        )

    async def _finish(self, keys: set[Key], timeout: float) -> None:
        tasks = {task: key for key, task in self._running.items() if key in keys}
        if tasks and (late := (await asyncio.wait(tasks, timeout=timeout))[1]):
            _log.warning("cancelling %s: %s", self.name, ", ".join(str(tasks[t]) for t in late))
            await cancel_and_wait(*late)

    def _dispatch_soon(self) -> None:
        # Dispatch is deferred, so that a burst of keys is ordered by priority before any begins.
        if self._accepting and not self._dispatch_pending:
            self._dispatch_pending = True
            asyncio.get_running_loop().call_soon(self._dispatch, context=contextvars.Context())

    def _dispatch(self) -> None:
        self._dispatch_pending = False
        while self._accepting and len(self._running) < self._concurrency:
            key = self._queue.take(Priority.CHANGE) or self._take_periodic()
            if key is None:
                return
            self._counts.began(queued_for=self._queue.last_wait)
            self._begun_at[key] = _now()
            if not self._running:
                self._last_progress = _now()
            self._running[key] = asyncio.create_task(self._run(key), name=f"{self.name} {key}")

    def _take_periodic(self) -> Key | None:
        share = max(1, self._concurrency // 2)
        if len(self._recent_periodic) >= PERIODIC_AT_ONCE or len(self._periodic) >= share:
            return None
        if key := self._queue.take(Priority.PERIODIC):
            self._periodic.add(key)
            call_later = asyncio.get_running_loop().call_later
            self._recent_periodic[key] = call_later(SLOW_PERIODIC, self._allow_next_periodic, key)
        return key

    def _allow_next_periodic(self, key: Key) -> None:
        if timer := self._recent_periodic.pop(key, None):
            timer.cancel()
        self._dispatch_soon()

    async def _run(self, key: Key) -> None:
        logs.attach(self.name, self._kind, key)
        result = Requeue.backoff()
        try:
            result = await self._reconcile(key)
        except KubeError as error:
            _log.error("Reconciler error: %s", error)
        except Exception:
            _log.exception("Reconciler error")
        finally:
            del self._running[key]
            self._last_progress = _now()
            self._counts.ended(_RESULTS[result.kind], _now() - self._begun_at.pop(key))
            self._acting.discard(key)
            self._periodic.discard(key)
            self._allow_next_periodic(key)
            self._queue.release(key)
            self._schedule(key, result)

    def _schedule(self, key: Key, result: Requeue) -> None:
        settings, last_delay = self._settings, self._retry_delays.pop(key, 0.0)
        match result.kind:
            case "backoff":
                backoff = Backoff(settings.min_retry_delay, settings.max_retry_delay)
                delay = result.seconds or backoff.after(last_delay)
                self._retry_delays[key] = last_delay if result.seconds else delay
                self._queue.add_after(key, Priority.CHANGE, delay)
            case "after":
                spread = settings.interval_jitter_percentage / 100 if result.jitter else 0
                delay = _jittered(result.seconds * (1 - spread), result.seconds * (1 + spread))
                self._queue.add_after(key, Priority.PERIODIC, max(delay, SHORTEST_INTERVAL))
            case "now":
                self._queue.add(key, Priority.CHANGE)


def _now() -> float:
    return asyncio.get_running_loop().time()


def _jittered(least: float, most: float) -> float:
    """A random delay that ends on a whole second if it can, since batched reconciles cost less."""
    now = _now()
    seconds = range(math.ceil(now + least), math.floor(now + most) + 1)
    return random.choice(seconds) - now if len(seconds) > 2 else random.uniform(least, most)
