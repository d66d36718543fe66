"""The sync status and health of a release's objects. Nothing is changed."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import orjson

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.cel import InvalidExpression
from helmrunner.compare import desired, live_health
from helmrunner.compare.comparer import REQUESTS_AT_ONCE, Comparer
from helmrunner.compare.comparison import Comparison, ComparisonState
from helmrunner.compare.live_health import Unsettled
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.wait import health_checks
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release.drift.ignore import InvalidRule
from helmrunner.release.health import HealthChecks, levels
from helmrunner.release.health.levels import HealthStatus, SyncStatus
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.record import Record

__all__ = [
    "HealthStatus",
    "ObjectSyncAndHealth",
    "SyncAndHealth",
    "SyncAndHealthCache",
    "SyncStatus",
    "assess",
]

_LONGEST_MESSAGE = 500


@dataclass(frozen=True, slots=True)
class ObjectSyncAndHealth:
    """Only `live` holds values, a Secret's included. The rest is safe to show."""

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


@dataclass(frozen=True)
class SyncAndHealth:
    objects: tuple[ObjectSyncAndHealth, ...] = ()
    """In the manifest's order, without hooks and excluded kinds."""
    warnings: tuple[str, ...] = ()
    error: str = ""
    """Why no object could be looked at."""

    @property
    def sync(self) -> SyncStatus:
        statuses = (each.sync for each in self.objects)
        return SyncStatus.UNKNOWN if self.error else levels.worst_sync(statuses)

    @property
    def health(self) -> HealthStatus:
        statuses = (each.health for each in self.objects)
        return HealthStatus.UNKNOWN if self.error else levels.worst_health(statuses)


@dataclass(frozen=True, slots=True)
class _Remembered:
    inputs: bytes
    content: bytes
    """A digest of the live object without its status."""
    found: ObjectSyncAndHealth


SyncAndHealthCache = dict[ObjectId, _Remembered]
"""One release's earlier answers, without bodies. Begin with an empty one."""


async def assess(
    cluster: Cluster,
    release: HelmRelease,
    record: Record,
    *,
    excluded_kinds: Collection[str] = (),
    memory: SyncAndHealthCache | None = None,
    untouched: Collection[ObjectId] = (),
    bodies: bool = False,
    secrets: frozenset[str] = frozenset(),
    admission: ProjectRules | None = None,
    masker: Masker | None = None,
) -> SyncAndHealth:
    """Compares the cluster with `record`. Whatever cannot be read is Unknown, with the cause.

    An object in `memory` needs no dry run while only its status changes, and no request at all
    if a watch has shown it to be `untouched`. `bodies` fills in `live`. `masker` masks messages.
    The default one hides `secrets`, and all of the record's values that may be a Secret's.
    An object that `admission` denies keeps its health, and its sync status is Unknown.
    """
    masker = masker or Masker.of(release, None, records=[record], secrets=secrets)
    try:
        checks = await health_checks.compile(release.spec.health_check_exprs)
        look = _Look(cluster, release, record, checks, masker, {} if memory is None else memory)
        located = await objects.of_record(cluster, record)
        denied = await admission.of_record(record) if admission else []
    except (errors.KubeError, InvalidExpression, InvalidRule) as error:
        return SyncAndHealth(error=str(error))
    except yaml.YAMLError:
        return SyncAndHealth(error=f"the manifest of revision {record.version} is not valid YAML")
    counted, warnings = _select(located, excluded_kinds)
    for id_ in look.memory.keys() - {each.id for each in counted}:
        del look.memory[id_]
    found = await asyncio.gather(
        *(look.at(each, untouched=each.id in untouched, body=bodies) for each in counted)
    )
    found = [_held_to(denied, each) for each in found]
    warnings += [f"{e.id} is shared with the Helm release {e.owner}" for e in found if e.owner]
    return SyncAndHealth(tuple(found), tuple(warnings))


async def are_unchanged(
    cluster: Cluster, release: HelmRelease, memory: SyncAndHealthCache, ids: Iterable[ObjectId]
) -> bool:
    """Whether these objects have changed in nothing that counts. It needs no record."""
    checks = await health_checks.compile(release.spec.health_check_exprs)
    for id_ in ids:
        known = memory.get(id_)
        if known is None or known.found.resource is None:
            return False
        live = await cluster.kube.find(known.found.resource, id_.namespace, id_.name)
        if live is None or _content(live) != known.content:
            return False
        now = await live_health.read(cluster.kube, live, checks)
        if now.status is not known.found.health:
            return False
        if now.status is HealthStatus.DEGRADED and now.message != known.found.health_message:
            return False
        version = live["metadata"].get("resourceVersion", "")
        found = replace(known.found, resource_version=version, unsettled=now.unsettled)
        memory[id_] = replace(known, found=found)
    return True


def _select(
    located: Sequence[Located], excluded_kinds: Collection[str]
) -> tuple[list[Located], list[str]]:
    named = [each for each in located if each.id.name and not manifest.is_hook(each.body)]
    excluded = Counter(e.id.kind for e in named if levels.is_excluded(e.id, excluded_kinds))
    kept = [each for each in named if not levels.is_excluded(each.id, excluded_kinds)]
    copies = Counter(each.id.unversioned for each in kept)
    warnings = [f"{id_} is rendered {count} times" for id_, count in copies.items() if count > 1]
    warnings += [
        f"{count} object(s) of the excluded kind {kind} are not assessed"
        for kind, count in excluded.items()
    ]
    # Of several copies, the last is applied last.
    return list({each.id.unversioned: each for each in kept}.values()), warnings


class _Look:
    def __init__(
        self,
        cluster: Cluster,
        release: HelmRelease,
        record: Record,
        checks: HealthChecks,
        masker: Masker,
        memory: SyncAndHealthCache,
    ) -> None:
        self.memory = memory
        self._kube = cluster.kube
        self._masker = masker
        self._checks = checks
        self._comparer = Comparer(cluster, release, server_side=record.server_side, masker=masker)
        self._requests = asyncio.Semaphore(REQUESTS_AT_ONCE)
        rules = (*release.spec.drift_detection.ignore, *release.spec.health_check_exprs)
        where = [self._kube.config.server, self._kube.user, record.namespace, record.name]
        self._inputs = _digest([where, record.server_side, [rule.dump() for rule in rules]])

    async def at(self, located: Located, *, untouched: bool, body: bool) -> ObjectSyncAndHealth:
        id_, resource = located.id, located.resource
        async with self._requests:
            inputs = _digest([self._inputs.hex(), located.body])
            known = self.memory.pop(id_, None)
            known = known if known and known.inputs == inputs else None
            if known and untouched and not body:
                self.memory[id_] = known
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
            self.memory[id_] = _Remembered(inputs, _content(found.live), bare)
        return found if body else bare

    async def _read(
        self, located: Located, resource: Resource, known: _Remembered | None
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
        found = ObjectSyncAndHealth(
            id_, sync, HealthStatus.MISSING, message, "", changed, compared.owner, resource
        )
        if live:
            return await self._with_health(found, live)
        if desired.expires(id_, located.body):
            return replace(found, health=HealthStatus.HEALTHY)
        return replace(found, health_message="it does not exist")

    async def _with_health(self, found: ObjectSyncAndHealth, live: Object) -> ObjectSyncAndHealth:
        now = await live_health.read(self._kube, live, self._checks)
        message = now.message
        if message and manifest.is_secret(found.id) and self._checks.find(found.id):
            message = "it does not pass its health check"  # An error could quote the data.
        elif message:
            keep = (found.id.name, found.id.namespace)
            message = " ".join(
                (await asyncio.to_thread(self._masker.message, message, keep)).split()
            )
        return replace(
            found,
            health=now.status,
            unsettled=now.unsettled,
            health_message=message[:_LONGEST_MESSAGE],
            resource_version=live["metadata"].get("resourceVersion", ""),
            live=live,
        )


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


def _held_to(violations: Sequence[Violation], found: ObjectSyncAndHealth) -> ObjectSyncAndHealth:
    own = [f"it {each.finding}" for each in violations if each.id == found.id]
    if not own:
        return found
    return replace(found, sync=SyncStatus.UNKNOWN, sync_message="; ".join(own), denied=True)


def _unknown(located: Located, cause: str) -> ObjectSyncAndHealth:
    sync, health = SyncStatus.UNKNOWN, HealthStatus.UNKNOWN
    return ObjectSyncAndHealth(located.id, sync, health, cause, cause, resource=located.resource)


def _content(live: Object) -> bytes:
    metadata = {name: live["metadata"].get(name) for name in ("uid", "labels", "annotations")}
    return _digest({**live, "metadata": metadata, "status": None})


def _digest(value: object) -> bytes:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()[:16]
