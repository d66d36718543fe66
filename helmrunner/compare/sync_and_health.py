"""The sync status and health of a whole release. Nothing is written to the cluster."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cel import InvalidExpression
from helmrunner.compare.object_check import ObjectChecker, ObjectSyncAndHealth, SyncAndHealthCache
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.helm.wait import health_checks
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release.drift.ignore import InvalidRule
from helmrunner.release.health import levels
from helmrunner.release.health.levels import HealthStatus, SyncStatus
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.record import Record


@dataclass(frozen=True)
class SyncAndHealth:
    objects: tuple[ObjectSyncAndHealth, ...] = ()
    """The objects in the manifest's order, without hooks and excluded kinds."""
    warnings: tuple[str, ...] = ()
    error: str = ""
    """Why no object could be checked."""

    @property
    def sync(self) -> SyncStatus:
        statuses = (each.sync for each in self.objects)
        return SyncStatus.UNKNOWN if self.error else levels.worst_sync(statuses)

    @property
    def health(self) -> HealthStatus:
        statuses = (each.health for each in self.objects)
        return HealthStatus.UNKNOWN if self.error else levels.worst_health(statuses)


async def check(
    cluster: Cluster,
    release: HelmRelease,
    record: Record,
    *,
    excluded_kinds: Collection[str] = (),
    cache: SyncAndHealthCache | None = None,
    untouched: Collection[ObjectId] = (),
    bodies: bool = False,
    secrets: frozenset[str] = frozenset(),
    rules: ProjectRules | None = None,
    masker: Masker | None = None,
) -> SyncAndHealth:
    """Compares the cluster with `record`. Whatever cannot be read is Unknown, with the cause.

    An object in `cache` needs no dry run while only its status changes, and no request at all
    if a watch has shown it to be `untouched`. `bodies` fills in `live`. `masker` masks messages.
    The default one hides `secrets`, and all of the record's values that may be a Secret's.
    An object that `rules` denies keeps its health, and its sync status is Unknown.
    """
    masker = masker or Masker.of(release, None, records=[record], secrets=secrets)
    try:
        checks = await health_checks.compile(release.spec.health_check_exprs)
        cache = {} if cache is None else cache
        checker = ObjectChecker(cluster, release, record, checks, masker, cache)
        located = await objects.of_record(cluster, record)
        denied = await rules.of_record(record) if rules else []
    except (errors.KubeError, InvalidExpression, InvalidRule) as error:
        return SyncAndHealth(error=str(error))
    except yaml.YAMLError:
        return SyncAndHealth(error=f"the manifest of revision {record.version} is not valid YAML")
    counted, warnings = _select(located, excluded_kinds)
    for id_ in cache.keys() - {each.id for each in counted}:
        del cache[id_]
    checking = (checker.check(e, untouched=e.id in untouched, body=bodies) for e in counted)
    found = [_if_denied(denied, each) for each in await asyncio.gather(*checking)]
    warnings += [f"{e.id} is shared with the Helm release {e.owner}" for e in found if e.owner]
    return SyncAndHealth(tuple(found), tuple(warnings))


def _select(
    located: Sequence[Located], excluded_kinds: Collection[str]
) -> tuple[list[Located], list[str]]:
    named = [each for each in located if each.id.name and not manifest.is_hook(each.body)]
    excluded = Counter(e.id.kind for e in named if levels.is_excluded(e.id, excluded_kinds))
    kept = [each for each in named if not levels.is_excluded(each.id, excluded_kinds)]
    copies = Counter(each.id.unversioned for each in kept)
    warnings = [f"{id_} is rendered {count} times" for id_, count in copies.items() if count > 1]
    for kind, count in excluded.items():
        warnings.append(f"{count} object(s) of the excluded kind {kind} are not assessed")
    # Of several copies of an object, the last one wins when they are applied.
    return list({each.id.unversioned: each for each in kept}.values()), warnings


def _if_denied(violations: Sequence[Violation], found: ObjectSyncAndHealth) -> ObjectSyncAndHealth:
    why = "; ".join(f"it {each.finding}" for each in violations if each.id == found.id)
    return replace(found, sync=SyncStatus.UNKNOWN, sync_message=why, denied=True) if why else found
