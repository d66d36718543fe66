"""Checks the sync status and health of one object, and caches the result."""

import asyncio
import hashlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import orjson

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.compare import desired, pods
from helmrunner.compare.comparer import REQUESTS_AT_ONCE, Comparer
from helmrunner.compare.comparison import Comparison, ComparisonState
from helmrunner.concurrency.tasks import run_all
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.helm.wait import health_checks
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.release.health import HealthChecks, levels, workloads
from helmrunner.release.health.levels import HealthStatus, SyncStatus
from helmrunner.release.health.pods import review_at
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_MAX_MESSAGE_LENGTH = 500


@dataclass(frozen=True, slots=True)
class Unsettled:
    """What can change an object's health while the object stays the same."""

    pod_selector: str = ""
    review_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class ObjectSyncAndHealth:
    """One object's result. All of it is safe to show except `live`, which is unmasked."""

    id: ObjectId
    sync: SyncStatus
    health: HealthStatus
    sync_message: str = ""
    health_message: str = ""
    changed: tuple[str, ...] = ()
    """JSON pointers to the fields that differ."""
    owner: Key | None = None
    """The other Helm release that the live object belongs to."""
    resource: Resource | None = None
    resource_version: str = ""
    """Empty unless a live object was read."""
    live: Object | None = field(default=None, repr=False)
    denied: bool = False
    """Whether a project denies it, which is then why its sync status is Unknown."""
    unsettled: Unsettled | None = None

    @property
    def message(self) -> str:
        return "; ".join(dict.fromkeys(filter(None, (self.health_message, self.sync_message))))


@dataclass(frozen=True, slots=True)
class _CacheEntry:
    inputs: bytes
    content: bytes
    """A digest of the live object without its status."""
    found: ObjectSyncAndHealth


SyncAndHealthCache = dict[ObjectId, _CacheEntry]
"""One release's earlier results, without the live objects. Start with an empty one."""


@dataclass(repr=False)
class ObjectChecker:
    """Checks the objects of one revision. An error about an object makes it Unknown."""

    cluster: Cluster
    release: HelmRelease
    record: Record
    checks: HealthChecks
    masker: Masker
    cache: SyncAndHealthCache

    def __post_init__(self) -> None:
        cluster, release, record, masker = self.cluster, self.release, self.record, self.masker
        self._kube = cluster.kube
        self._comparer = Comparer(cluster, release, server_side=record.server_side, masker=masker)
        self._requests = asyncio.Semaphore(REQUESTS_AT_ONCE)
        rules = (*release.spec.drift_detection.ignore, *release.spec.health_check_exprs)
        where = [self._kube.config.server, self._kube.user, record.namespace, record.name]
        self._inputs = _digest([where, record.server_side, [rule.dump() for rule in rules]])

    async def check(self, located: Located, *, untouched: bool, body: bool) -> ObjectSyncAndHealth:
        id_, resource = located.id, located.resource
        async with self._requests:
            inputs = _digest([self._inputs.hex(), located.body])
            known = self.cache.pop(id_, None)
            known = known if known and known.inputs == inputs else None
            if known and untouched and not body:
                self.cache[id_] = known
                return known.found
            try:
                if resource is None:
                    raise errors.UnknownKind(id_.api_version, id_.kind)
                found = await self._read(located, resource, known)
            except errors.KubeError as error:
                cause = await asyncio.to_thread(self._comparer.describe, error, id_)
                return _unknown(located, cause)
        bare = replace(found, live=None)
        if found.live and found.sync is not SyncStatus.UNKNOWN:
            self.cache[id_] = _CacheEntry(inputs, _content(found.live), bare)
        return found if body else bare

    async def _read(
        self, located: Located, resource: Resource, known: _CacheEntry | None
    ) -> ObjectSyncAndHealth:
        id_ = located.id
        if known:
            live = await self._kube.find(resource, id_.namespace, id_.name)
            if live and _content(live) == known.content:
                return await self._with_health(known.found, live)
        compared = await self._comparer.compare(located)
        live = compared.live
        if live is None and compared.state is ComparisonState.UNKNOWN:
            return _unknown(located, compared.cause)
        if live is None and compared.state is ComparisonState.EXCLUDED:
            live = await self._kube.find(resource, id_.namespace, id_.name)
        sync, message = _sync_of(compared)
        changed = tuple(change.pointer for change in compared.changes)
        health, owner = HealthStatus.MISSING, compared.owner
        found = ObjectSyncAndHealth(id_, sync, health, message, "", changed, owner, resource)
        if live:
            return await self._with_health(found, live)
        if desired.expires(id_, located.body):
            return replace(found, health=HealthStatus.HEALTHY)
        return replace(found, health_message="it does not exist")

    async def _with_health(self, found: ObjectSyncAndHealth, live: Object) -> ObjectSyncAndHealth:
        (health, message), unsettled = await _health_of(self._kube, live, self.checks)
        if message and manifest.is_secret(found.id) and self.checks.find(found.id):
            message = "it does not pass its health check"  # A CEL error could quote the data.
        elif message:
            names = (found.id.name, found.id.namespace)
            message = await asyncio.to_thread(self.masker.message, message, names)
            message = " ".join(message.split())[:_MAX_MESSAGE_LENGTH]
        found = replace(found, health=health, health_message=message, unsettled=unsettled)
        version = live["metadata"].get("resourceVersion", "")
        return replace(found, live=live, resource_version=version)


async def are_unchanged(
    cluster: Cluster, release: HelmRelease, cache: SyncAndHealthCache, ids: Iterable[ObjectId]
) -> bool:
    """Whether these objects still have their cached content and health. It needs no record."""
    checks = await health_checks.compile(release.spec.health_check_exprs)

    async def is_unchanged(id_: ObjectId) -> bool:
        if (known := cache.get(id_)) is None or known.found.resource is None:
            return False
        live = await cluster.kube.find(known.found.resource, id_.namespace, id_.name)
        if live is None or _content(live) != known.content:
            return False
        (health, message), unsettled = await _health_of(cluster.kube, live, checks)
        if health is not known.found.health:
            return False
        if health is HealthStatus.DEGRADED and message != known.found.health_message:
            return False
        version = live["metadata"].get("resourceVersion", "")
        found = replace(known.found, resource_version=version, unsettled=unsettled)
        cache[id_] = replace(known, found=found)
        return True

    remaining = iter(ids)
    while batch := list(itertools.islice(remaining, REQUESTS_AT_ONCE)):
        if not all(await run_all(is_unchanged, batch, REQUESTS_AT_ONCE)):
            return False
    return True


def _sync_of(compared: Comparison) -> tuple[SyncStatus, str]:
    match compared.state:
        case ComparisonState.UNCHANGED:
            return SyncStatus.SYNCED, ""
        case ComparisonState.CHANGED:
            places = [change.pointer for change in compared.changes]
            more = f" and {len(places) - 3} more" if len(places) > 3 else ""
            return SyncStatus.OUT_OF_SYNC, f"it differs at {', '.join(places[:3])}{more}"
        case ComparisonState.MISSING:
            return SyncStatus.OUT_OF_SYNC, "it does not exist"
        case ComparisonState.EXCLUDED if compared.owner:
            return SyncStatus.OUT_OF_SYNC, compared.cause
        case ComparisonState.EXCLUDED:
            return SyncStatus.SYNCED, f"not compared: {compared.cause}"
        case ComparisonState.UNKNOWN:
            return SyncStatus.UNKNOWN, compared.cause


def _unknown(located: Located, cause: str) -> ObjectSyncAndHealth:
    sync, health = SyncStatus.UNKNOWN, HealthStatus.UNKNOWN
    return ObjectSyncAndHealth(located.id, sync, health, cause, cause, resource=located.resource)


def _content(live: Object) -> bytes:
    metadata = {name: live["metadata"].get(name) for name in ("uid", "labels", "annotations")}
    return _digest({**live, "metadata": metadata, "status": None})


def _digest(value: object) -> bytes:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()[:16]


async def _health_of(
    kube: KubeClient, live: Object, checks: HealthChecks
) -> tuple[levels.ObjectHealth, Unsettled | None]:
    """The health, not masked. Pods are listed only if some are not ready. Raises `KubeError`."""
    id_, now = ObjectId.of(live), datetime.now(UTC)
    found = await health_checks.compute(live, checks, now=now)
    own = levels.refined(live, found, checks, now=now)
    if checks.find(id_):
        return own, None
    if (id_.group, id_.kind) == ("", "Pod"):
        due = review_at(live, now=now)
        return own, Unsettled(review_at=due) if due else None
    if not (workloads.depends_on_pods(live, own) and (labels := pods.current_selector(live))):
        return own, None
    try:
        owned = await pods.current_pods_of(kube, live)
    except errors.KubeError as error:
        if error.transient:
            raise
        # A release's identity need not have the right to list Pods.
        return workloads.health_of(live, own, [], now=now), None
    unsettled = Unsettled(labels, workloads.review_at(live, owned, now=now))
    return workloads.health_of(live, own, owned, now=now), unsettled
