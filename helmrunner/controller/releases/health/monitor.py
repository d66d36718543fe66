"""Schedules the health checks of releases, and writes the conditions Synced and Healthy.

It has its own work queues. It starts a reconcile only by failing a verification.
"""

import asyncio
import contextlib
import enum
import functools
import math
import time
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases.health import status
from helmrunner.controller.releases.health.check import ReleaseHealth
from helmrunner.controller.releases.health.pod_watch import PodWatch
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.live_objects.tracker import Policy, Tracker
from helmrunner.controller.releases.rollout.leader import RunRecorder
from helmrunner.controller.runtime.workers import Workers
from helmrunner.formats import durations
from helmrunner.helm.clusters import Clusters
from helmrunner.kube import errors
from helmrunner.release import annotations, conditions, history
from helmrunner.release.health import conditions as health
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.rollout import runs, verification
from helmrunner.release.rollout.runs import RUNS

_TRACKING = Policy(on_status=True, on_blind=True, delay=0.5, backoff=Backoff(2.0, 300.0))
"""The delay lets one check cover a burst of changes."""
_IDLE_SECONDS, _LONGEST_YIELD = 0.3, 2.0
"""A full check waits until no release has changed for the first, but no longer than the second."""
_SHORTEST_POLL = 5.0


class _Queue(enum.StrEnum):
    """The queues are separate, so that a silent cluster or a slow expression delays no others."""

    LOCAL = "Assessment"
    REMOTE = "RemoteAssessment"
    EXPRESSIONS = "ExpressionAssessment"


_CONCURRENCY = {_Queue.LOCAL: 4, _Queue.REMOTE: 4, _Queue.EXPRESSIONS: 64}
"""Slow expressions wait for one thread, so their queue needs room for the fast ones too."""


class HealthMonitor:
    def __init__(
        self,
        context: Context,
        clusters: Clusters,
        values: ValuesLoader | None = None,
        recorder: RunRecorder | None = None,
    ) -> None:
        self._context = context
        self._runs = recorder
        self._store = context.store(HelmRelease)
        self._pods = PodWatch(context.watches, self._pod_changed)
        self._new_state = functools.partial(ReleaseHealth, context, clusters, values, self._pods)
        self._workers: dict[_Queue, Workers] = {}
        self._states: dict[Key, ReleaseHealth] = {}
        self._busy_until = 0.0

    def subscribe(self) -> None:
        """Adds the monitor's workers and subscriptions to the context. Call it during set-up."""
        for queue, concurrency in _CONCURRENCY.items():
            run = functools.partial(self._run, queue)
            self._workers[queue] = self._context.workers(queue.value, run, concurrency=concurrency)
        self._store.subscribe(self._release_changed)
        self._context.projects.subscribe(self._projects_changed)
        if self._runs:
            self._runs.watch.on_followers_changed = self._followers_changed

    async def _run(self, queue: _Queue, key: Key) -> Requeue:
        if (work := self._to_check(queue, key)) and self._needs_full_check(work[0]):
            await self._yield_to_reconciles(queue, key)
            work = self._to_check(queue, key)
        if work is None:
            await self._record_without_revision(key)
            return Requeue.done()
        release, latest = work
        if (state := self._states.get(key)) is None:
            tracker = Tracker(self._context.watches, _TRACKING, lambda: self._objects_changed(key))
            state = self._states[key] = self._new_state(tracker)
        if (due := self._confirmation_due(release)) and due <= datetime.now(UTC):
            state.inputs = None
        try:
            await state.check(release, latest, _inputs(release))
        except BaseException:
            state.inputs = None
            raise
        finally:
            if self._states.get(key) is not state:  # The release was deleted during the check.
                self._pods.forget(key)
        with contextlib.suppress(errors.NotFound):
            await self._publish(release, state)
        return _requeue(release, state, self._confirmation_due(self._store.get(key) or release))

    def _confirmation_due(self, release: HelmRelease) -> datetime | None:
        """When a verification or a soak ends. Its objects are then read, as a watch may lag."""
        soak = self._runs.next_check(release) if self._runs else None
        return min(filter(None, (verification.ends_at(release), soak)), default=None)

    async def _record_without_revision(self, key: Key) -> None:
        release = self._store.get(key)
        if self._runs and release and not release.status.history:
            with contextlib.suppress(errors.NotFound):
                await self._runs.record(release, None, None)

    def _to_check(self, queue: _Queue, key: Key) -> tuple[HelmRelease, Snapshot] | None:
        """The release and its newest revision, if this queue is to check them now."""
        release = self._store.get(key)
        latest = history.latest(release.status.history) if release else None
        if release is None or latest is None or release.metadata.deletion_timestamp:
            self._forget(key)
            return None
        busy = health.is_action_running(release) or health.awaits_reconcile(release)
        return None if busy or _queue(release) is not queue else (release, latest)

    def _needs_full_check(self, release: HelmRelease) -> bool:
        state = self._states.get(release.key)
        return state is None or state.inputs != _inputs(release)

    async def _yield_to_reconciles(self, queue: _Queue, key: Key) -> None:
        others = [each for each in self._context.all_workers if each not in self._workers.values()]
        deadline = time.monotonic() + _LONGEST_YIELD
        while (now := time.monotonic()) < deadline and self._workers[queue].is_periodic(key):
            if now >= self._busy_until and not any(workers.depth for workers in others):
                return
            await asyncio.sleep(_IDLE_SECONDS / 2)

    async def _publish(self, release: HelmRelease, state: ReleaseHealth) -> None:
        if (summary := state.summary) is None:
            return

        def change(current: HelmRelease) -> HelmRelease:
            if _inputs(current) != state.inputs:
                return current  # The summary is out of date, and another check is enqueued.
            current = health.with_sync_and_health(current, summary.synced, summary.healthy)
            return verification.after_check(current, state.read_at)

        written = await status.write(self._context, release, change)
        if self._runs and _inputs(written) == state.inputs:
            await self._runs.record(written, state.chart, state.read_at)
        for warning in summary.warnings:
            if warning in _synced_message(written) and warning not in _synced_message(release):
                self._context.events.record(written, "AssessmentWarning", warning, warning=True)

    def _release_changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and not new:
            self._forget(old.key)
        if not new:
            return
        outdated = old is None or _inputs(old) != _inputs(new)
        if outdated:
            self._busy_until = time.monotonic() + _IDLE_SECONDS
        if self._runs and old and health.is_action_running(new) and self._is_watched(old):
            self._runs.note_action(old)
        if outdated or (old and _own_parts(old) != _own_parts(new)):
            self._workers[_queue(new)].enqueue_periodic(new.key)

    def _is_watched(self, release: HelmRelease) -> bool:
        """Whether a change of its health would have been seen by now."""
        state = self._states.get(release.key)
        is_current = state is not None and state.inputs == _inputs(release)
        return bool(
            state and is_current and not state.tracker.is_blind and state.poll_at == math.inf
        )

    def _followers_changed(self, key: Key) -> None:
        if release := self._store.get(key):
            self._workers[_queue(release)].enqueue(key)

    def _projects_changed(self, namespace: str) -> None:
        for key, state in self._states.items():
            if key.namespace == namespace and (release := self._store.get(key)):
                state.inputs = None
                self._workers[_queue(release)].enqueue_periodic(key)

    def _pod_changed(self, key: Key, workload: ObjectId) -> None:
        if state := self._states.get(key):
            state.pods_changed.add(workload)
            state.tracker.enqueue_soon()

    def _objects_changed(self, key: Key) -> None:
        if (release := self._store.get(key)) is None:
            return
        if self._needs_full_check(release):
            # The release's own action changed the objects, which is no reason to hurry.
            self._workers[_queue(release)].enqueue_periodic(key)
        else:
            self._workers[_queue(release)].enqueue(key)

    def _forget(self, key: Key) -> None:
        self._pods.forget(key)
        if self._runs:
            self._runs.forget(key)
        if state := self._states.pop(key, None):
            state.tracker.close()


def _requeue(release: HelmRelease, state: ReleaseHealth, due: datetime | None = None) -> Requeue:
    """Sets the time of the next poll, and returns when the next check is due."""
    now, tracker = time.monotonic(), state.tracker
    if tracker.retry_delay:
        state.poll_at = min(state.poll_at, now + tracker.retry_delay)
    # Remote releases are polled too, because their watches do not fail when credentials expire.
    elif state.needs_polling or release.spec.kube_config or tracker.is_blind:
        interval = max(durations.parse(release.spec.interval), _SHORTEST_POLL)
        state.poll_at = min(state.poll_at, now + interval)
    else:
        state.poll_at = math.inf
    delay = min([state.poll_at - now, *state.seconds_to_recheck().values()])
    # Objects that cannot be read confirm nothing, and are read again anyway.
    if due and state.summary and state.summary.healthy.status != "Unknown":
        delay = min(delay, (due - datetime.now(UTC)).total_seconds())
    return Requeue.done() if delay == math.inf else Requeue.after(delay, jitter=False)


def _inputs(release: HelmRelease) -> object:
    """A check's result holds for as long as these and the live objects stay the same."""
    metadata, status = release.metadata, release.status
    latest = history.latest(status.history)
    ready = conditions.find(status.conditions, conditions.READY)
    return (
        (metadata.uid, metadata.generation, metadata.deletion_timestamp),
        latest and (latest.version, latest.status, latest.digest),
        (status.last_attempted_generation, status.last_handled_reconcile_at),
        ready and (ready.status, ready.reason),
        health.is_action_running(release),
        health.awaits_reconcile(release),
        health.why_not_desired(release),
    )


def _own_parts(release: HelmRelease) -> object:
    """What the monitor writes, and what decides that besides its inputs."""
    given = release.metadata.annotations
    own = [each for each in release.status.conditions if each.type in health.TYPES]
    return own, given.get(annotations.VERIFY_FOR), given.get(RUNS), runs.healthy_since(release)


def _synced_message(release: HelmRelease) -> str:
    synced = conditions.find(release.status.conditions, health.SYNCED)
    return synced.message if synced else ""


def _queue(release: HelmRelease) -> _Queue:
    if release.spec.health_check_exprs:
        return _Queue.EXPRESSIONS
    return _Queue.REMOTE if release.spec.kube_config else _Queue.LOCAL
