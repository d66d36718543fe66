"""Putting an assessment into a HelmRelease's status, beside what its passes write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.compare.assessment import Assessment, HealthStatus, ObjectAssessment, SyncStatus
from helmrunner.controller import status
from helmrunner.controller.context import Context
from helmrunner.kube.client import FIELD_MANAGER
from helmrunner.release import projects
from helmrunner.release.standing_conditions import Statement

_NAMED_IN_MESSAGE = 5
_UNREADABLE = "AssessmentFailed"


@dataclass(frozen=True, slots=True)
class Summary:
    """It is worded the same for the same state, so that a restart writes nothing."""

    synced: Statement
    healthy: Statement
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, found: Assessment, revision: int) -> "Summary":
        if found.error:
            unknown = Statement("Unknown", _UNREADABLE, found.error)
            return cls(unknown, unknown)
        synced = _synced(found, revision)
        if found.warnings:
            message = f"{synced.message} (warning: {_listing(found.warnings)})"
            synced = synced._replace(message=message)
        return cls(synced, _healthy(found, revision), found.warnings[:_NAMED_IN_MESSAGE])

    @classmethod
    def uninstalled(cls, revision: int) -> "Summary":
        message = f"Revision {revision} is uninstalled"
        return cls(
            Statement("False", SyncStatus.OUT_OF_SYNC.value, message),
            Statement("False", HealthStatus.MISSING.value, message),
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


def _synced(found: Assessment, revision: int) -> Statement:
    if found.sync is SyncStatus.SYNCED:
        return Statement("True", found.sync.value, f"The cluster matches revision {revision}")
    named = [f"{e.id}: {e.sync_message}" for e in found.objects if e.sync is found.sync]
    if found.sync is SyncStatus.UNKNOWN:
        denied = any(each.denied for each in found.objects)
        return Statement("Unknown", projects.VIOLATION if denied else _UNREADABLE, _listing(named))
    return Statement("False", found.sync.value, _listing(named))


def _healthy(found: Assessment, revision: int) -> Statement:
    health = found.health
    if health is HealthStatus.HEALTHY:
        return Statement("True", health.value, f"The objects of revision {revision} are healthy")
    message = _listing([_ailment(each) for each in found.objects if each.health is health])
    match health:
        case HealthStatus.SUSPENDED:
            return Statement("True", health.value, message)
        case HealthStatus.UNKNOWN:
            return Statement("Unknown", _UNREADABLE, message)
    return Statement("False", health.value, message)


def _ailment(found: ObjectAssessment) -> str:
    if found.health in (HealthStatus.DEGRADED, HealthStatus.UNKNOWN):
        return f"{found.id}: {found.health_message}"
    # The details of a rollout would change our status at each of its steps.
    return f"{found.id} is {found.health.lower()}"


def _listing(items: Sequence[str]) -> str:
    more = len(items) - _NAMED_IN_MESSAGE
    return "; ".join(items[:_NAMED_IN_MESSAGE]) + (f"; and {more} more" if more > 0 else "")
