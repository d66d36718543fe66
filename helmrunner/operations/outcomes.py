"""What a HelmRelease's status says to someone who waits for it."""

from dataclasses import dataclass
from typing import Literal

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.release import conditions, requests
from helmrunner.release.conditions import READY, RECONCILING, STALLED
from helmrunner.release.remediation import RemediationPolicy

OutcomeKind = Literal[
    "ready", "succeeded", "failed", "held", "suspended", "gone", "terminated", "timed out"
]

DEPENDENCY_NOT_READY = "DependencyNotReady"

_AWAITING_OTHERS = ("ChildrenRemain", "DependantsRemain")
_ACTION_PATIENCE, _INPUT_PATIENCE = 2.0, 10.0
_ACTIONS = ("Install", "Upgrade", "Test", "Rollback", "Uninstall")
_BEING_FETCHED = "latest generation of object has not been reconciled"


@dataclass(frozen=True)
class StatusOutcome:
    kind: OutcomeKind
    message: str
    reason: str = ""
    patience: float = 0.0
    """For a failure that the controller retries: how many seconds it is given to pass."""


def of_spec(release: HelmRelease) -> StatusOutcome | None:
    """What became of the newest spec and reconcile request. None while that is open."""
    if release.metadata.deletion_timestamp:
        return of_deletion(release)
    if release.spec.suspend:
        return StatusOutcome("suspended", "nothing is released until it is resumed")
    if _is_asked(release):
        return None
    if stalled := current_condition(release, STALLED, "True"):
        cause = current_condition(release, READY, "False") or stalled
        return StatusOutcome("failed", cause.message, cause.reason)
    if conditions.is_true(release.status.conditions, RECONCILING):
        return _of_retry(release)
    if release.status.observed_generation != release.metadata.generation:
        return None
    failure = current_condition(release, READY, "False")
    if withheld := blocking_condition(release):
        if failure and failure.reason != withheld.reason:
            return StatusOutcome("failed", f"{failure.message}\n{withheld.message}", failure.reason)
        return StatusOutcome("held", withheld.message, withheld.reason)
    if failure:
        return StatusOutcome("failed", failure.message, failure.reason, _ACTION_PATIENCE)
    ready = current_condition(release, READY, "True")
    return StatusOutcome("ready", ready.message, ready.reason) if ready else None


def of_deletion(release: HelmRelease) -> StatusOutcome | None:
    """Why an object that was deleted is still there, unless that is a matter of time."""
    failure = current_condition(release, READY, "False")
    if failure is None or failure.reason in _AWAITING_OTHERS or not _is_retrying(release):
        return None
    return StatusOutcome("failed", failure.message, failure.reason, _INPUT_PATIENCE)


def current_condition(release: HelmRelease, type_: str, status: str) -> Condition | None:
    """The condition, if it has this status and speaks of the newest spec."""
    found = conditions.find(release.status.conditions, type_)
    wanted = (status, release.metadata.generation)
    return found if found and (found.status, found.observed_generation) == wanted else None


def blocking_condition(release: HelmRelease) -> Condition | None:
    """The condition that says why a wanted change is not being released."""
    synced = conditions.find(release.status.conditions, "Synced")
    return synced if synced and synced.reason in requests.BLOCKING_REASONS else None


def is_action_running(release: HelmRelease) -> bool:
    reconciling = conditions.find(release.status.conditions, RECONCILING)
    return reconciling is not None and reconciling.reason == conditions.PROGRESSING


def is_unobserved(release: HelmRelease) -> bool:
    """Whether there is work for a controller, and no sign of one."""
    if is_action_running(release):
        return False
    status = release.status
    seen = [status.observed_generation, *(c.observed_generation for c in status.conditions)]
    return max(seen) < release.metadata.generation or _is_asked(release)


def _is_asked(release: HelmRelease) -> bool:
    if release.requested_at not in ("", release.status.last_handled_reconcile_at):
        return True
    try:
        return requests.open_request_of(release) is not None
    except ValueError:  # The controller stalls on it, which says more.
        return False


def _is_retrying(release: HelmRelease) -> bool:
    reconciling = current_condition(release, RECONCILING, "True")
    return reconciling is not None and reconciling.reason == conditions.PROGRESSING_WITH_RETRY


def _of_retry(release: HelmRelease) -> StatusOutcome | None:
    failure = current_condition(release, READY, "False")
    if failure is None or not _is_retrying(release) or failure.message.endswith(_BEING_FETCHED):
        return None
    if not failure.reason.startswith(_ACTIONS):
        return StatusOutcome("failed", failure.message, failure.reason, _INPUT_PATIENCE)
    policy = RemediationPolicy.active(release)
    counted = policy and policy.failures == release.status.failures
    if policy and counted and policy.retry_interval is None and policy.failures <= policy.retries:
        return None  # The retries that are left will come to an end.
    return StatusOutcome("failed", failure.message, failure.reason, _ACTION_PATIENCE)
