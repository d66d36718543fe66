"""Reads the sync status and health of a release's objects, with as few requests as it can."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Resource
from helmrunner.api.status import Snapshot
from helmrunner.compare import sync_and_health
from helmrunner.compare.object_check import (
    ObjectSyncAndHealth,
    SyncAndHealthCache,
    Unsettled,
    are_unchanged,
)
from helmrunner.compare.sync_and_health import SyncAndHealth
from helmrunner.controller.context import Context
from helmrunner.controller.releases.health.pod_watch import PodWatch
from helmrunner.controller.releases.health.status import HealthSummary
from helmrunner.controller.releases.inputs.values import ValuesLoader
from helmrunner.controller.releases.live_objects.tracker import Tracker
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.errors import StorageError
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.storage import Storage, revisions
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.projects import checks
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import record
from helmrunner.release.health.levels import HealthStatus, SyncStatus
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.rollout.charts import ChartId


@dataclass(slots=True)
class ReleaseHealth:
    """Checks one release, and keeps what the next check can reuse."""

    context: Context
    clusters: Clusters
    values: ValuesLoader | None
    pods: PodWatch
    tracker: Tracker
    inputs: object = None
    """The parts of the HelmRelease that `summary` holds for. None asks for a full check."""
    summary: HealthSummary | None = None
    cache: SyncAndHealthCache = field(default_factory=dict)
    resources: dict[ObjectId, Resource] = field(default_factory=dict)
    versions: dict[ObjectId, str] = field(default_factory=dict)
    unsettled: dict[ObjectId, Unsettled] = field(default_factory=dict)
    pods_changed: set[ObjectId] = field(default_factory=set)
    """The workloads of which a Pod has changed since the last check began."""
    needs_polling: bool = False
    poll_at: float = math.inf
    """When to read every object again."""
    read_at: datetime | None = None
    """When the last read of every object began."""
    chart: ChartId | None = None
    """That of the newest revision, unless Helm's storage has moved on or has not been read."""

    def seconds_to_recheck(self) -> dict[ObjectId, float]:
        """For each object whose health may change through time alone."""
        now, unsettled = datetime.now(UTC), self.unsettled.items()
        return {id_: (u.review_at - now).total_seconds() for id_, u in unsettled if u.review_at}

    async def check(self, release: HelmRelease, latest: Snapshot, inputs: object) -> None:
        """Updates `summary`. It reads every object if `inputs` are new or a poll is due."""
        overdue = {id_ for id_, seconds in self.seconds_to_recheck().items() if seconds <= 0}
        changed = self.tracker.take_changes()
        changed |= (self.pods_changed | overdue) & self.resources.keys()
        self.pods_changed, full = set(), self.inputs != inputs
        if full or time.monotonic() >= self.poll_at:
            changed, self.poll_at = set(self.resources), math.inf
            self.read_at = datetime.now(UTC)
        elif not changed:
            return
        self.inputs, self.chart = inputs, None if full else self.chart
        if latest.status == record.UNINSTALLED:
            self._unwatch(release)
            self.summary = HealthSummary.uninstalled(latest.version)
            self.unsettled, self.needs_polling = {}, False
            self.tracker.note_result(failed=False)
            return
        try:
            async with self.clusters.of(release) as cluster:
                may_keep_summary = changed and not full and not self.tracker.retry_delay
                if may_keep_summary and await are_unchanged(cluster, release, self.cache, changed):
                    self._watch(release, cluster, [self.cache[i].found for i in changed])
                    return
                found = await self._compare(release, cluster, latest, changed)
        except (AccessError, StorageError, errors.KubeError) as error:
            found = SyncAndHealth(error=f"Could not read the release: {error}")
        self.summary = HealthSummary.of(found, latest.version)
        # Polling covers what a watch cannot show: objects without our labels, and deadlines.
        self.needs_polling = any(
            each.sync is not SyncStatus.SYNCED or each.health is HealthStatus.PROGRESSING
            for each in found.objects
        )
        unread = any(each.sync is SyncStatus.UNKNOWN and not each.denied for each in found.objects)
        self.tracker.note_result(failed=bool(found.error) or unread)
        if found.error:
            self.cache, self.unsettled = {}, {}
            self.pods.forget(release.key)

    async def _compare(
        self, release: HelmRelease, cluster: Cluster, latest: Snapshot, changed: set[ObjectId]
    ) -> SyncAndHealth:
        namespace = release.status.storage_namespace or release.storage_namespace
        storage = Storage(cluster.kube, namespace, latest.name)
        stored = await storage.get(latest.version)
        if stored is None:
            raise StorageError(f"the record of revision {latest.version} is gone")
        self.chart = ChartId.of(stored) if stored.status == latest.status else None
        # After a failed upgrade, live objects may still hold the values of earlier revisions.
        running = await revisions.since_good(storage, stored)
        values = self.values.known(release) if self.values else None
        found = await sync_and_health.check(
            cluster,
            release,
            stored,
            excluded_kinds=self.context.settings.exclude_kinds,
            cache=self.cache,
            untouched=self.resources.keys() - changed,
            rules=await self._project_rules(release, cluster),
            masker=Masker.of(release, values, records=running),
        )
        self.resources = {each.id: each.resource for each in found.objects if each.resource}
        self.versions, self.unsettled = {}, {}
        self._watch(release, cluster, found.objects)
        return found

    async def _project_rules(self, release: HelmRelease, cluster: Cluster) -> ProjectRules | None:
        """After a transient error, the last known rules do: health does not depend on them."""
        try:
            return await checks.rules_for(self.context.projects, release, cluster)
        except ProjectsUnreadable as error:
            if not error.transient:
                raise
            return await self.context.projects.last_known_rules(release, cluster)

    def _watch(
        self, release: HelmRelease, cluster: Cluster, read: Iterable[ObjectSyncAndHealth]
    ) -> None:
        for each in read:
            self.versions[each.id] = each.resource_version
            self.unsettled.pop(each.id, None)
            if each.unsettled:
                self.unsettled[each.id] = each.unsettled
        if release.spec.kube_config and release.spec.persistent_client is False:
            self._unwatch(release)
            return
        self.tracker.watch(cluster.kube.config, self.resources)
        self.tracker.mark_seen(self.versions)
        selectors = {id_: u.pod_selector for id_, u in self.unsettled.items() if u.pod_selector}
        self.pods.follow(release.key, cluster.kube, selectors)

    def _unwatch(self, release: HelmRelease) -> None:
        self.tracker.unwatch()
        self.pods.forget(release.key)
