"""The conditions Synced and Healthy, as far as a HelmRelease's own status decides them."""

from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.api.status import Snapshot
from helmrunner.release import conditions, history, record, requests, transitions
from helmrunner.release.rollout import verification

SYNCED, HEALTHY = conditions.SYNCED, conditions.HEALTHY
TYPES = (SYNCED, HEALTHY)


class ConditionValue(NamedTuple):
    status: conditions.Status
    reason: str
    message: str


_NOT_CHECKED = ConditionValue("Unknown", conditions.PROGRESSING, "The release is being changed")


def is_action_running(release: HelmRelease) -> bool:
    reconciling = conditions.find(release.status.conditions, conditions.RECONCILING)
    running = reconciling is not None and reconciling.reason == conditions.PROGRESSING
    return running and not release.spec.suspend


def awaits_reconcile(release: HelmRelease) -> bool:
    """Whether the status says nothing yet of this generation."""
    status = release.status
    seen = (each.observed_generation for each in status.conditions if each.type not in TYPES)
    return release.metadata.generation not in (status.observed_generation, *seen)


def why_not_desired(release: HelmRelease) -> ConditionValue | None:
    """Why the newest revision is not the desired one."""
    status, latest = release.status, history.latest(release.status.history)
    if latest is None:
        return None
    released = conditions.find(status.conditions, conditions.RELEASED)
    remediated = conditions.find(status.conditions, conditions.REMEDIATED)
    if latest.status != record.DEPLOYED:
        reason = "ReleaseFailed" if latest.status == record.FAILED else "NotReleased"
        return ConditionValue("False", reason, f"Revision {latest.version} is {latest.status}")
    if status.last_attempted_revision not in ("", latest.chart_version):
        why = f"has chart version {latest.chart_version}, not {status.last_attempted_revision}"
    elif _has_other_values(release, latest):
        why = "does not have the wanted values"
    elif remediated or (released and released.status == "False"):
        why = "is not the wanted one, which has failed"
    else:
        return None
    return ConditionValue("False", "NotReleased", f"Revision {latest.version} {why}")


def with_sync_and_health(
    release: HelmRelease, synced: ConditionValue, healthy: ConditionValue
) -> HelmRelease:
    """Sets both conditions from a health check of the newest revision's objects."""
    attempted = release.status.last_attempted_generation == release.metadata.generation
    if synced.status == "True" and not attempted:
        reason = "Suspended" if release.spec.suspend else "WantedStateUnknown"
        message = f"{synced.message}, but the current spec has not been compared with it"
        synced = ConditionValue("Unknown", reason, message)
    now = transitions.conditions_of(release).mark(HEALTHY, *healthy)
    if not _reports_blocked_change(now.get(SYNCED)):
        now = now.mark(SYNCED, *(why_not_desired(release) or synced))
    return transitions.with_conditions(release, now)


def carried_over(working: HelmRelease, stored: HelmRelease) -> HelmRelease:
    """Copies Synced and Healthy from the `stored` object into a reconcile's `working` copy.

    The health monitor may have written them meanwhile. They become Unknown if the reconcile has
    changed the release, and a Synced by which it reports a blocked change is kept.
    """
    if _revision(working) == _revision(stored):
        working = verification.carried_over(working, stored)
    own = transitions.conditions_of(working)
    blocked = _reports_blocked_change(own.get(SYNCED))
    types = (HEALTHY,) if blocked else TYPES
    latest = history.latest(working.status.history)
    found = stored.status.conditions if latest else ()
    kept = [each for each in found if each.type in types and not _reports_blocked_change(each)]
    now = own.without(*types).including(*kept) if kept else own.without(*types)
    if is_action_running(working) or _revision(working) != _revision(stored):
        for each in kept:
            now = now.mark(each.type, *_NOT_CHECKED)
    synced = [each for each in kept if each.type == SYNCED]
    if synced and (why := why_not_desired(working)):
        now = now.including(*synced).mark(SYNCED, *why)
    return transitions.with_conditions(working, now)


def _has_other_values(release: HelmRelease, latest: Snapshot) -> bool:
    desired, stored = release.status.last_attempted_config_digest, latest.config_digest
    # Preserved values are stored merged with earlier ones, and so have another digest.
    if release.spec.upgrade.preserve_values:
        return False
    return desired.partition(":")[0] == stored.partition(":")[0] and desired != stored


def _reports_blocked_change(each: Condition | None) -> bool:
    return bool(each and each.type == SYNCED and each.reason in requests.BLOCKING_REASONS)


def _revision(release: HelmRelease) -> object:
    latest = history.latest(release.status.history)
    return latest and (latest.namespace, latest.name, latest.version, latest.last_deployed)
