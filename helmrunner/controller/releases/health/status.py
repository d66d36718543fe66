"""Words a health check as conditions, and writes a HelmRelease's status."""

from collections.abc import Callable
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare.object_check import ObjectSyncAndHealth
from helmrunner.compare.sync_and_health import SyncAndHealth
from helmrunner.controller.context import Context
from helmrunner.controller.runtime import status
from helmrunner.kube.client import FIELD_MANAGER
from helmrunner.release import conditions, projects
from helmrunner.release.health.conditions import ConditionValue
from helmrunner.release.health.levels import HealthStatus, SyncStatus

_MOST_WARNINGS = 5
_UNREADABLE = "AssessmentFailed"


@dataclass(frozen=True, slots=True)
class HealthSummary:
    """Both conditions. The same state gives the same words, so that a restart writes nothing."""

    synced: ConditionValue
    healthy: ConditionValue
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, found: SyncAndHealth, revision: int) -> "HealthSummary":
        if found.error:
            unknown = ConditionValue("Unknown", _UNREADABLE, found.error)
            return cls(unknown, unknown)
        synced = _synced(found, revision)
        if found.warnings:
            message = f"{synced.message} (warning: {conditions.listing(found.warnings)})"
            synced = synced._replace(message=message)
        return cls(synced, _healthy(found, revision), found.warnings[:_MOST_WARNINGS])

    @classmethod
    def uninstalled(cls, revision: int) -> "HealthSummary":
        message = f"Revision {revision} is uninstalled"
        return cls(
            ConditionValue("False", SyncStatus.OUT_OF_SYNC.value, message),
            ConditionValue("False", HealthStatus.MISSING.value, message),
        )


async def write(
    context: Context, release: HelmRelease, change: Callable[[HelmRelease], HelmRelease]
) -> HelmRelease:
    """Writes the status that `change` makes of the object's newest state, if it differs."""

    def patch(current: HelmRelease) -> Object:
        if (desired := change(current).status) == current.status:
            return {}
        difference = status.merge_patch(current.status.dump(), desired.dump())
        return {"status": difference} if difference else {}

    store = context.store(HelmRelease)
    return await status.patch_guarded(
        context.kube, store, release, patch, manager=FIELD_MANAGER, subresource="status"
    )


def _synced(found: SyncAndHealth, revision: int) -> ConditionValue:
    if found.sync is SyncStatus.SYNCED:
        return ConditionValue("True", found.sync.value, f"The cluster matches revision {revision}")
    named = [f"{e.id}: {e.sync_message}" for e in found.objects if e.sync is found.sync]
    if found.sync is SyncStatus.UNKNOWN:
        denied = any(each.denied for each in found.objects)
        reason = projects.VIOLATION if denied else _UNREADABLE
        return ConditionValue("Unknown", reason, conditions.listing(named))
    return ConditionValue("False", found.sync.value, conditions.listing(named))


def _healthy(found: SyncAndHealth, revision: int) -> ConditionValue:
    health = found.health
    if health is HealthStatus.HEALTHY:
        message = f"The objects of revision {revision} are healthy"
        return ConditionValue("True", health.value, message)
    message = conditions.listing(
        [_describe(each) for each in found.objects if each.health is health]
    )
    match health:
        case HealthStatus.SUSPENDED:
            return ConditionValue("True", health.value, message)
        case HealthStatus.UNKNOWN:
            return ConditionValue("Unknown", _UNREADABLE, message)
    return ConditionValue("False", health.value, message)


def _describe(found: ObjectSyncAndHealth) -> str:
    if found.health in (HealthStatus.DEGRADED, HealthStatus.UNKNOWN):
        return f"{found.id}: {found.health_message}"
    # A rollout's details are left out, because each of its steps would cause a status write.
    return f"{found.id} is {found.health.lower()}"
