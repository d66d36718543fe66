"""Putting an assessment into a HelmRelease's status, beside what its passes write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare.object_check import ObjectSyncAndHealth
from helmrunner.compare.sync_and_health import SyncAndHealth
from helmrunner.controller.context import Context
from helmrunner.controller.runtime import status
from helmrunner.kube.client import FIELD_MANAGER
from helmrunner.release import projects
from helmrunner.release.health.conditions import ConditionValue
from helmrunner.release.health.levels import HealthStatus, SyncStatus

_NAMED_IN_MESSAGE = 5
_UNREADABLE = "AssessmentFailed"


@dataclass(frozen=True, slots=True)
class HealthSummary:
    """It is worded the same for the same state, so that a restart writes nothing."""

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
            message = f"{synced.message} (warning: {_listing(found.warnings)})"
            synced = synced._replace(message=message)
        return cls(synced, _healthy(found, revision), found.warnings[:_NAMED_IN_MESSAGE])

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
        wanted = change(current).status
        if wanted == current.status:
            return {}
        difference = status.merge_patch(current.status.dump(), wanted.dump())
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
        return ConditionValue(
            "Unknown", projects.VIOLATION if denied else _UNREADABLE, _listing(named)
        )
    return ConditionValue("False", found.sync.value, _listing(named))


def _healthy(found: SyncAndHealth, revision: int) -> ConditionValue:
    health = found.health
    if health is HealthStatus.HEALTHY:
        return ConditionValue(
            "True", health.value, f"The objects of revision {revision} are healthy"
        )
    message = _listing([_ailment(each) for each in found.objects if each.health is health])
    match health:
        case HealthStatus.SUSPENDED:
            return ConditionValue("True", health.value, message)
        case HealthStatus.UNKNOWN:
            return ConditionValue("Unknown", _UNREADABLE, message)
    return ConditionValue("False", health.value, message)


def _ailment(found: ObjectSyncAndHealth) -> str:
    if found.health in (HealthStatus.DEGRADED, HealthStatus.UNKNOWN):
        return f"{found.id}: {found.health_message}"
    # The details of a rollout would change our status at each of its steps.
    return f"{found.id} is {found.health.lower()}"


def _listing(items: Sequence[str]) -> str:
    more = len(items) - _NAMED_IN_MESSAGE
    return "; ".join(items[:_NAMED_IN_MESSAGE]) + (f"; and {more} more" if more > 0 else "")
