"""`helmrunner.io/verify-for`: an upgrade that turns Degraded soon afterwards counts as failed.

An upgrade opens the condition Verified, and a health check closes it. The reconcile loop then
fails the revision. The time ends only with a check, so a crash that no controller saw still counts.
"""

from datetime import datetime, timedelta

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.release import annotations, conditions, history, record
from helmrunner.release.conditions import VERIFIED, Conditions
from helmrunner.release.health.levels import HealthStatus

VERIFYING, SUCCEEDED, FAILED = "Verifying", "VerificationSucceeded", "VerificationFailed"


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


def opened(release: HelmRelease) -> HelmRelease:
    """Call it after an upgrade has succeeded."""
    if not annotations.verify_for(release.metadata.annotations):
        return release
    now = _conditions(release).without(VERIFIED).mark(VERIFIED, "Unknown", VERIFYING, "")
    return _described(_with(release, now))


def after_check(release: HelmRelease, checked_at: datetime | None) -> HelmRelease:
    """Takes a health check's result. `checked_at` is when all objects were last read."""
    if _condition(release) is None:
        return release
    latest, now = history.latest(release.status.history), _conditions(release)
    if annotations.VERIFY_FOR not in release.metadata.annotations:
        return _with(release, now.without(VERIFIED))
    healthy, end = now.get(conditions.HEALTHY), ends_at(release)
    if not (latest and healthy and end and checked_at):
        return release
    if latest.status != record.DEPLOYED:
        return _with(release, now.without(VERIFIED))
    if healthy.reason == HealthStatus.DEGRADED:
        message = f"it turned Degraded after the upgrade: {healthy.message}"
        return _with(release, now.mark(VERIFIED, "False", FAILED, message))
    if checked_at < end or healthy.status == "Unknown":
        return _described(release)
    message = f"Revision {latest.version} did not turn Degraded after the upgrade"
    return _with(release, now.mark(VERIFIED, "True", SUCCEEDED, message))


def carried_over(working: HelmRelease, stored: HelmRelease) -> HelmRelease:
    """Keeps what a health check has made of an open verification during a reconcile.

    Call it only if both have the same newest revision.
    """
    if _condition(working) is None:
        return working
    now, theirs = _conditions(working).without(VERIFIED), _condition(stored)
    return _with(working, now.including(theirs) if theirs else now)


def _described(release: HelmRelease) -> HelmRelease:
    """Words the open condition without `mark`, which would move its start."""
    found, end, latest = (
        _condition(release),
        ends_at(release),
        history.latest(release.status.history),
    )
    assert found and end and latest
    until = conditions.moment(end)
    message = f"Revision {latest.version} counts as failed if it turns Degraded before {until}"
    return _with(release, _conditions(release).including(found.replace(message=message)))


def _condition(release: HelmRelease) -> Condition | None:
    return conditions.find(release.status.conditions, VERIFIED)


def _conditions(release: HelmRelease) -> Conditions:
    return Conditions(tuple(release.status.conditions), release.metadata.generation)


def _with(release: HelmRelease, new: Conditions) -> HelmRelease:
    return release.replace(status=release.status.replace(conditions=list(new.items)))
