"""Decides when a release's live objects must be read again, for drift detection and for health."""

import asyncio
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from helmrunner.api.resources import Resource
from helmrunner.concurrency.backoff import Backoff
from helmrunner.controller.releases.live_objects.watch import KindWatch
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.kube.config import ClusterConfig
from helmrunner.release.objects.manifest import ObjectId


@dataclass(frozen=True, kw_only=True)
class Policy:
    on_status: bool = False
    """Whether a change of an object's status alone enqueues the release."""
    on_blind: bool = False
    """Whether a watch that becomes blind enqueues the release."""
    once: bool = False
    """Whether a change holds back further ones until `mark_seen`."""
    delay: float = 0.0
    """Seconds from a change until the release is enqueued."""
    spacing: float = 0.0
    """The least seconds between two enqueues for changes."""
    backoff: Backoff = field(default_factory=Backoff)
    """For reads that fail."""


class Tracker:
    """Calls `enqueue` when one of a release's objects is newer than the version last read.

    Name the objects with `watch`. Call `take_changes` before reading them and `mark_seen`
    afterwards. A change in between is not lost, and counts only if it is newer than what was read.
    """

    def __init__(self, pool: WatchPool, policy: Policy, enqueue: Callable[[], None]) -> None:
        self.retry_delay = 0.0
        """Seconds until a failed read is due again, or 0 if the last one worked."""
        self._pool = pool
        self._policy = policy
        self._enqueue = enqueue
        self._watches: dict[ObjectId, KindWatch] = {}
        self._seen: Mapping[ObjectId, str] = {}
        self._events: dict[ObjectId, str] = {}
        """The latest version that a watch has shown of each object, since `take_changes`."""
        self._timer: asyncio.TimerHandle | None = None
        self._enqueued_at = -math.inf
        self._paused = self._closed = False

    @property
    def is_blind(self) -> bool:
        """Whether one of the objects' kinds cannot be watched."""
        return any(kind.is_blind for kind in self._watches.values())

    def watch(self, config: ClusterConfig, objects: Mapping[ObjectId, Resource]) -> None:
        """Replaces the objects. Their current versions count as changes until they are seen."""
        if self._closed:
            return
        watches = {id_: KindWatch.shared(self._pool, config, kind) for id_, kind in objects.items()}
        before, self._watches = self._watches, watches
        # Subscribing comes first, so that a watch that is still needed is not restarted.
        for id_, kind in watches.items() - before.items():
            kind.subscribe(self, id_)
            if (version := kind.version(id_)) is not None:
                self._events[id_] = version
        for id_, kind in before.items() - watches.items():
            kind.unsubscribe(self, id_)

    def unwatch(self) -> None:
        for id_, kind in self._watches.items():
            kind.unsubscribe(self, id_)
        self._watches, self._seen, self._events = {}, {}, {}

    def take_changes(self) -> set[ObjectId]:
        """The objects that have changed since they were seen. Each change is returned once."""
        changed, self._events = set(self._unseen()), {}
        return changed

    def mark_seen(self, versions: Mapping[ObjectId, str]) -> None:
        """Takes the resourceVersions that were read, and ends a pause.

        A missing object's version is empty. Objects that have no entry are ignored.
        """
        self._seen, self._paused = versions, False
        self._events = self._unseen()
        if self._events:
            self._on_change()

    def note_result(self, *, failed: bool) -> None:
        self.retry_delay = self._policy.backoff.after(self.retry_delay) if failed else 0.0

    def pause(self) -> None:
        """Cancels the pending enqueue, and holds back changes until `mark_seen`."""
        self._paused = True
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def close(self) -> None:
        """Ends the tracking for good, also if a read is still under way."""
        self._closed = True
        self.pause()
        self.unwatch()

    def enqueue_soon(self) -> None:
        since_last = asyncio.get_running_loop().time() - self._enqueued_at
        self.enqueue_after(max(self._policy.delay, self._policy.spacing - since_last))

    def enqueue_after(self, seconds: float) -> None:
        """Of several calls, the earliest deadline counts."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        if self._closed or (self._timer and self._timer.when() <= deadline):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = loop.call_at(deadline, self._on_deadline)

    def object_changed(self, id_: ObjectId, version: str, *, edited: bool) -> None:
        if edited or self._policy.on_status:
            self._events[id_] = version
            if not self._paused and self._is_unseen(id_, version):
                self._on_change()

    def watch_failed(self) -> None:
        if self._policy.on_blind:
            self.enqueue_soon()

    def _on_change(self) -> None:
        self._paused = self._policy.once
        self.enqueue_soon()

    def _on_deadline(self) -> None:
        self._timer, self._enqueued_at = None, asyncio.get_running_loop().time()
        self._enqueue()

    def _unseen(self) -> dict[ObjectId, str]:
        return {id_: new for id_, new in self._events.items() if self._is_unseen(id_, new)}

    def _is_unseen(self, id_: ObjectId, version: str) -> bool:
        seen = self._seen.get(id_, version)
        if version.isdecimal() and seen.isdecimal():
            return int(version) > int(seen)
        return version != seen
