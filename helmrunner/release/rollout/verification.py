"""`helmrunner.io/verify-for`: an upgrade that turns Degraded soon afterwards counts as failed.

An upgrade opens the condition Verified, and a health check closes it. The reconcile loop then
fails the revision. The time ends only with a check, so a crash that no controller saw still counts.
"""

import re
from datetime import datetime, timedelta

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.api.status import Snapshot
from helmrunner.release import annotations, conditions, history, record
from helmrunner.release.conditions import VERIFIED, Conditions
from helmrunner.release.health.levels import HealthStatus

VERIFYING, SUCCEEDED, FAILED = "Verifying", "VerificationSucceeded", "VerificationFailed"
RECOVERING = "Recovering"
"""An upgrade that did not wait has yet to replace the Pods that were Degraded before it."""

_FIRST = re.compile(r"Revisions? (\d+)")
"""Part of the stored format: a condition has no field for the first revision that it covers."""


def is_open(release: HelmRelease) -> bool:
    found = _condition(release)
    return found is not None and found.status == "Unknown"


def has_failed(release: HelmRelease) -> bool:
    """Whether the newest revision has turned Degraded, and has yet to be marked as failed."""
    found = _condition(release)
    return found is not None and found.status == "False"


def cause(release: HelmRelease) -> str:
    found = _condition(release)
    return found.message if found else ""


def ends_at(release: HelmRelease) -> datetime | None:
    """The end of an open verification."""
    found = _condition(release)
    if found is None or found.status != "Unknown":
        return None
    try:
        seconds = annotations.verify_for(release.metadata.annotations)
    except ValueError:  # The reconciler reports it.
        return None
    # A condition's time is rounded down to the second.
    return datetime.fromisoformat(found.last_transition_time) + timedelta(seconds=seconds + 1)


def first_revision(release: HelmRelease) -> int | None:
    """The revision that brought the chart, if others have followed before it was verified."""
    found = _condition(release)
    named = _FIRST.match(found.message) if found and found.status != "True" else None
    return int(named[1]) if named else None


def opened(
    release: HelmRelease, before: HelmRelease, replaced: Snapshot | None, *, unrecorded: bool
) -> HelmRelease:
    """Call it after an upgrade has succeeded. `before` is the release as that began.

    An unverified revision of the same chart shares the result, so that no rollback goes to it.
    `unrecorded` says that the `replaced` revision's own upgrade never reached the status.
    """
    latest = history.latest(release.status.history)
    if latest is None or not annotations.verify_for(release.metadata.annotations):
        return release
    first = latest.version
    if (
        replaced
        and replaced.status == record.DEPLOYED
        and replaced.chart_version == latest.chart_version
    ):
        is_upgrade = unrecorded and before.status.last_attempted_release_action == "upgrade"
        known = history.latest(before.status.history)
        goes_on = known is not None and known.chart_version == latest.chart_version
        first = (goes_on and first_revision(before)) or (replaced.version if is_upgrade else first)
    healthy = _conditions(before).get(conditions.HEALTHY)
    was_degraded = healthy is not None and healthy.reason == HealthStatus.DEGRADED
    reason = RECOVERING if was_degraded and release.spec.upgrade.disable_wait else VERIFYING
    now = (
        _conditions(release)
        .without(VERIFIED)
        .mark(VERIFIED, "Unknown", reason, f"Revision {first}")
    )
    return _described(_with(release, now), reason)


def after_check(release: HelmRelease, checked_at: datetime | None) -> HelmRelease:
    """Takes a health check's result. `checked_at` is when all objects were last read."""
    if (found := _condition(release)) is None:
        return release
    latest, now = history.latest(release.status.history), _conditions(release)
    if annotations.VERIFY_FOR not in release.metadata.annotations:
        return _with(release, now.without(VERIFIED))
    healthy, end = now.get(conditions.HEALTHY), ends_at(release)
    if not (latest and healthy and end and checked_at) or healthy.status == "Unknown":
        return release
    if latest.status != record.DEPLOYED:
        return _with(release, now.without(VERIFIED))
    is_degraded, is_over = healthy.reason == HealthStatus.DEGRADED, checked_at >= end
    if is_degraded and (is_over or found.reason != RECOVERING):
        message = f"{_revisions(release)} turned Degraded after the upgrade: {healthy.message}"
        return _with(release, now.mark(VERIFIED, "False", FAILED, message))
    if not is_over:
        return _described(release, found.reason if is_degraded else VERIFYING)
    message = f"{_revisions(release)} did not turn Degraded after the upgrade"
    return _with(release, now.mark(VERIFIED, "True", SUCCEEDED, message))


def carried_over(working: HelmRelease, stored: HelmRelease) -> HelmRelease:
    """Keeps what a health check has made of an open verification during a reconcile.

    Call it only if both have the same newest revision.
    """
    if _condition(working) is None:
        return working
    now, theirs = _conditions(working).without(VERIFIED), _condition(stored)
    return _with(working, now.including(theirs) if theirs else now)


def _described(release: HelmRelease, reason: str) -> HelmRelease:
    """Words the open condition without `mark`, which would move its start."""
    found, end = _condition(release), ends_at(release)
    assert found and end
    message = (
        f"{_revisions(release)} will count as failed if Degraded before {conditions.moment(end)}"
    )
    changed = found.replace(reason=reason, message=message)
    return _with(release, _conditions(release).including(changed))


def _revisions(release: HelmRelease) -> str:
    last = max(each.version for each in release.status.history)
    first = first_revision(release) or last
    return f"Revision {last}" if first == last else f"Revisions {first} to {last}"


def _condition(release: HelmRelease) -> Condition | None:
    return conditions.find(release.status.conditions, VERIFIED)


def _conditions(release: HelmRelease) -> Conditions:
    return Conditions(tuple(release.status.conditions), release.metadata.generation)


def _with(release: HelmRelease, new: Conditions) -> HelmRelease:
    return release.replace(status=release.status.replace(conditions=list(new.items)))
