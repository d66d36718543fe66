"""Keeping the conditions Synced and Healthy current. It never starts a pass."""

import asyncio
import contextlib
import enum
import functools
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Resource
from helmrunner.api.status import Snapshot
from helmrunner.compare import object_check, sync_and_health
from helmrunner.compare.live_health import Unsettled
from helmrunner.compare.object_check import ObjectSyncAndHealth
from helmrunner.compare.sync_and_health import SyncAndHealth
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.releases.health import status as health_status
from helmrunner.controller.releases.health.pod_watch import PodWatch
from helmrunner.controller.releases.health.status import HealthSummary
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.live_objects.watch import ObjectWatch
from helmrunner.formats import durations
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import Storage, revisions
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.projects import checks
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.projects.watch import ProjectWatch
from helmrunner.release import conditions, history, record
from helmrunner.release.health import conditions as health_conditions
from helmrunner.release.health.levels import HealthStatus, SyncStatus
from helmrunner.release.objects.manifest import ObjectId

_GATHERING = 0.5
"""Changes come in bursts, and one look covers them all."""
_QUIET, _PATIENCE = 0.3, 2.0
"""A first look waits for a lull in the passes, but not for ever."""
_SHORTEST_POLL, _FIRST_RETRY, _LONGEST_RETRY = 5.0, 2.0, 300.0


class _Pool(enum.StrEnum):
    """Apart, so that a silent remote cluster or a costly expression holds up no other release."""

    LOCAL = "Assessment"
    REMOTE = "RemoteAssessment"
    EXPRESSIONS = "ExpressionAssessment"


_AT_ONCE = {_Pool.LOCAL: 4, _Pool.REMOTE: 4, _Pool.EXPRESSIONS: 64}
"""Releases with costly expressions wait for one thread, and must leave room for the cheap ones."""


@dataclass(slots=True)
class _Tracked:
    basis: object = None
    summary: HealthSummary | None = None
    memory: object_check.SyncAndHealthCache = field(default_factory=dict)
    resources: dict[ObjectId, Resource] = field(default_factory=dict)
    unsettled: dict[ObjectId, Unsettled] = field(default_factory=dict)
    pod_news: set[ObjectId] = field(default_factory=set)
    """The workloads of which a Pod has changed since the last look began."""
    due: float = math.inf
    """When to read everything again, for a release that a watch cannot vouch for."""
    needs_polling: bool = False
    retry_delay: float = 0.0
    """Zero unless something could not be read."""
    timer: asyncio.TimerHandle | None = None


class HealthMonitor:
    def __init__(
        self,
        context: Context,
        clusters: Clusters,
        projects: ProjectWatch,
        values: ValuesLoader | None = None,
    ) -> None:
        self._context = context
        self._values = values
        self._clusters = clusters
        self._projects = projects
        self._store = context.store(HelmRelease)
        self._others = list(context.all_workers)
        self._workers = {
            pool: context.workers(
                pool.value, functools.partial(self._reconcile, pool=pool), concurrency=at_once
            )
            for pool, at_once in _AT_ONCE.items()
        }
        self._watch = ObjectWatch(self._object_changed)
        self._pods = PodWatch(self._pod_changed)
        self._tracked: dict[Key, _Tracked] = {}
        self._busy_until = 0.0
        self._store.subscribe(self._release_changed)
        projects.subscribe(self._governance_changed)
        context.exit_stack.push_async_callback(self._close)

    async def _reconcile(self, key: Key, *, pool: _Pool) -> Requeue:
        if self._work_on(key, pool=pool) and self._needs_full_look(key):
            await self._give_way(key, pool=pool)
        if (work := self._work_on(key, pool=pool)) is None:
            return Requeue.done()
        release, latest = work
        tracked = self._tracked.setdefault(key, _Tracked())
        try:
            await self._look(release, latest, tracked)
        except BaseException:
            tracked.basis = None
            raise
        finally:
            if self._tracked.get(key) is not tracked:
                self._stop_watching(key)
        with contextlib.suppress(errors.NotFound):
            await self._publish(release, tracked)
        return self._next(release, tracked)

    def _work_on(self, key: Key, *, pool: _Pool) -> tuple[HelmRelease, Snapshot] | None:
        release = self._store.get(key)
        latest = history.latest(release.status.history) if release else None
        if release is None or latest is None or release.metadata.deletion_timestamp:
            self._forget(key)
            return None
        if health_conditions.is_action_running(release) or health_conditions.awaits_reconcile(
            release
        ):
            return None
        return (release, latest) if _pool(release) is pool else None

    def _needs_full_look(self, key: Key) -> bool:
        tracked, release = self._tracked.get(key), self._store.get(key)
        return tracked is None or release is None or tracked.basis != _basis(release)

    async def _give_way(self, key: Key, *, pool: _Pool) -> None:
        deadline = time.monotonic() + _PATIENCE
        while (now := time.monotonic()) < deadline and self._workers[pool].is_periodic(key):
            if now >= self._busy_until and not any(workers.depth for workers in self._others):
                return
            await asyncio.sleep(_QUIET / 2)

    async def _look(self, release: HelmRelease, latest: Snapshot, tracked: _Tracked) -> None:
        basis, touched = _basis(release), self._watch.take_news(release.key)
        touched |= (tracked.pod_news | _due_for_review(tracked)) & tracked.resources.keys()
        tracked.pod_news = set()
        renewed, due = tracked.basis != basis, time.monotonic() >= tracked.due
        if not (renewed or due or touched):
            return
        if renewed or due:
            touched, tracked.due = set(tracked.resources), math.inf
        tracked.basis = basis
        if latest.status == record.UNINSTALLED:
            self._stop_watching(release.key)
            tracked.unsettled = {}
            tracked.summary = HealthSummary.uninstalled(latest.version)
            tracked.needs_polling, tracked.retry_delay = False, 0.0
            return
        try:
            async with self._clusters.of(release) as cluster:
                quick = touched and not renewed and not tracked.retry_delay
                if quick and await object_check.are_unchanged(
                    cluster, release, tracked.memory, touched
                ):
                    read = [tracked.memory[id_].found for id_ in touched]
                    self._follow(release, cluster, tracked, read)
                    return
                found = await self._assess(cluster, release, latest, tracked, touched)
        except (AccessError, StorageError, errors.KubeError) as error:
            found = SyncAndHealth(error=f"Could not read the release: {error}")
        tracked.summary = HealthSummary.of(found, latest.version)
        # A watch shows neither an object without our labels nor the passing of time.
        tracked.needs_polling = any(
            each.sync is not SyncStatus.SYNCED or each.health is HealthStatus.PROGRESSING
            for each in found.objects
        )
        if found.error or any(e.sync is SyncStatus.UNKNOWN and not e.denied for e in found.objects):
            tracked.retry_delay = min(tracked.retry_delay * 2 or _FIRST_RETRY, _LONGEST_RETRY)
        else:
            tracked.retry_delay = 0.0
        if found.error:
            tracked.memory.clear()
            tracked.unsettled = {}
            self._pods.forget(release.key)

    async def _assess(
        self,
        cluster: Cluster,
        release: HelmRelease,
        latest: Snapshot,
        tracked: _Tracked,
        touched: Collection[ObjectId],
    ) -> SyncAndHealth:
        namespace = release.status.storage_namespace or release.storage_namespace
        storage = Storage(cluster.kube, namespace, latest.name)
        stored = await storage.get(latest.version)
        if stored is None:
            raise StorageError(f"the record of revision {latest.version} is gone")
        # After a failed upgrade, live objects may still hold the values of earlier revisions.
        running = await revisions.since_good(storage, stored)
        values = self._values.known(release) if self._values else None
        found = await sync_and_health.assess(
            cluster,
            release,
            stored,
            excluded_kinds=self._context.settings.exclude_kinds,
            memory=tracked.memory,
            untouched=tracked.resources.keys() - touched,
            admission=await self._admission(release, cluster),
            masker=Masker.of(release, values, records=running),
        )
        tracked.resources = {each.id: each.resource for each in found.objects if each.resource}
        tracked.unsettled = {}
        self._follow(release, cluster, tracked, found.objects)
        return found

    async def _admission(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        """Health does not depend on the projects, and their return asks for another look."""
        try:
            return await checks.rules_for(self._projects, release, cluster)
        except ProjectsUnreadable as error:
            if not error.transient:
                raise
            return await self._projects.last_known_rules(release, cluster)

    def _follow(
        self,
        release: HelmRelease,
        cluster: Cluster,
        tracked: _Tracked,
        read: Iterable[ObjectSyncAndHealth],
    ) -> None:
        seen = {}
        for each in read:
            seen[each.id] = each.resource_version
            tracked.unsettled.pop(each.id, None)
            if each.unsettled:
                tracked.unsettled[each.id] = each.unsettled
        if _is_remote(release) and release.spec.persistent_client is False:
            self._stop_watching(release.key)
            return
        self._watch.follow(release.key, cluster, tracked.resources, seen)
        selectors = {i: u.pod_selector for i, u in tracked.unsettled.items() if u.pod_selector}
        self._pods.follow(release.key, cluster.kube, selectors)

    async def _publish(self, release: HelmRelease, tracked: _Tracked) -> None:
        if (summary := tracked.summary) is None:
            return

        def change(current: HelmRelease) -> HelmRelease:
            if _basis(current) != tracked.basis:
                return current  # That change has asked for another look.
            return health_conditions.with_sync_and_health(current, summary.synced, summary.healthy)

        written = await health_status.write(self._context, release, change)
        for warning in summary.warnings:
            if warning in _said(written) and warning not in _said(release):
                self._context.events.record(written, "AssessmentWarning", warning, warning=True)

    def _next(self, release: HelmRelease, tracked: _Tracked) -> Requeue:
        now = time.monotonic()
        if tracked.retry_delay:
            tracked.due = min(tracked.due, now + tracked.retry_delay)
        # A remote watch outlives its credentials without a word.
        elif tracked.needs_polling or _is_remote(release) or self._watch.is_blind(release.key):
            interval = max(durations.parse(release.spec.interval), _SHORTEST_POLL)
            tracked.due = min(tracked.due, now + interval)
        else:
            tracked.due = math.inf
        delay = min(tracked.due - now, *_seconds_to_review(tracked).values(), math.inf)
        return Requeue.done() if delay == math.inf else Requeue.after(delay, jitter=False)

    def _release_changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if new is None:
            if old:
                self._forget(old.key)
            return
        moved = old is None or _basis(old) != _basis(new)
        if moved:
            self._busy_until = time.monotonic() + _QUIET
        if moved or (old and _ours(old) != _ours(new)):
            self._workers[_pool(new)].enqueue(new.key, sweep=True)

    def _governance_changed(self, namespace: str) -> None:
        for key, tracked in self._tracked.items():
            if key.namespace == namespace and (release := self._store.get(key)):
                tracked.basis = None
                self._workers[_pool(release)].enqueue(key, sweep=True)

    def _object_changed(self, key: Key) -> None:
        if (tracked := self._tracked.get(key)) and tracked.timer is None:
            tracked.timer = asyncio.get_running_loop().call_later(
                _GATHERING, self._ring, key, tracked
            )

    def _pod_changed(self, key: Key, workload: ObjectId) -> None:
        if tracked := self._tracked.get(key):
            tracked.pod_news.add(workload)
            self._object_changed(key)

    def _ring(self, key: Key, tracked: _Tracked) -> None:
        tracked.timer = None
        if release := self._store.get(key):
            # What its own action did to the objects is no news, and keeps its place in the queue.
            self._workers[_pool(release)].enqueue(key, sweep=self._needs_full_look(key))

    def _stop_watching(self, key: Key) -> None:
        self._watch.forget(key)
        self._pods.forget(key)

    def _forget(self, key: Key) -> None:
        self._stop_watching(key)
        if (tracked := self._tracked.pop(key, None)) and tracked.timer:
            tracked.timer.cancel()

    async def _close(self) -> None:
        for key in list(self._tracked):
            self._forget(key)
        await self._watch.close()
        await self._pods.close()


def _seconds_to_review(tracked: _Tracked) -> dict[ObjectId, float]:
    now, unsettled = datetime.now(UTC), tracked.unsettled.items()
    return {id_: (u.review_at - now).total_seconds() for id_, u in unsettled if u.review_at}


def _due_for_review(tracked: _Tracked) -> set[ObjectId]:
    return {id_ for id_, seconds in _seconds_to_review(tracked).items() if seconds <= 0}


def _basis(release: HelmRelease) -> object:
    """An assessment holds for as long as these and the objects stay the same."""
    metadata, status = release.metadata, release.status
    latest = history.latest(status.history)
    ready = conditions.find(status.conditions, conditions.READY)
    return (
        (metadata.uid, metadata.generation, metadata.deletion_timestamp),
        latest and (latest.version, latest.status, latest.digest),
        (status.last_attempted_generation, status.last_handled_reconcile_at),
        ready and (ready.status, ready.reason),
        health_conditions.is_action_running(release),
        health_conditions.awaits_reconcile(release),
        health_conditions.why_not_desired(release),
    )


def _ours(release: HelmRelease) -> object:
    return [each for each in release.status.conditions if each.type in health_conditions.TYPES]


def _said(release: HelmRelease) -> str:
    synced = conditions.find(release.status.conditions, health_conditions.SYNCED)
    return synced.message if synced else ""


def _pool(release: HelmRelease) -> _Pool:
    if release.spec.health_check_exprs:
        return _Pool.EXPRESSIONS
    return _Pool.REMOTE if _is_remote(release) else _Pool.LOCAL


def _is_remote(release: HelmRelease) -> bool:
    return release.spec.kube_config is not None
