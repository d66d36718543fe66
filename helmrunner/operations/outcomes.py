"""Reads the outcome of a change from a HelmRelease's status, for a client that waits for it."""

import re
from dataclasses import dataclass
from typing import Literal

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import Condition
from helmrunner.release import conditions, requests
from helmrunner.release.conditions import READY, RECONCILING, STALLED
from helmrunner.release.remediation import RemediationPolicy

OutcomeKind = Literal[
    "ready", "succeeded", "failed", "held", "suspended", "gone", "terminated", "timed out"
]

_WAITING_REASONS = ("ChildrenRemain", "DependantsRemain")
_RUNNING = re.compile(r"Running '([a-z ]+)' action")
"""Flux's wording too. The status has no field for a test, a rollback or an uninstall that runs."""
_ACTION_GRACE_SECONDS, _INPUT_GRACE_SECONDS = 2.0, 10.0
_ACTION_REASON_PREFIXES = ("Install", "Upgrade", "Verification", "Test", "Rollback", "Uninstall")


@dataclass(frozen=True)
class StatusOutcome:
    kind: OutcomeKind
    message: str
    reason: str = ""
    grace_seconds: float = 0.0
    """The grace period in seconds of a failure that the controller retries. 0 if it is final."""


def of_spec(release: HelmRelease) -> StatusOutcome | None:
    """The outcome of the newest spec and reconcile request, or None if there is none yet."""
    if release.metadata.deletion_timestamp:
        return of_deletion(release)
    if release.spec.suspend:
        action = running_action(release)
        first = f"the {action} that has begun runs to its end; then " if action else ""
        return StatusOutcome("suspended", f"{first}nothing is released until it is resumed")
    if _has_open_request(release):
        return None
    if stalled := current_condition(release, STALLED, "True"):
        cause = current_condition(release, READY, "False") or stalled
        return StatusOutcome("failed", cause.message, cause.reason)
    if conditions.is_true(release.status.conditions, RECONCILING):
        return _of_retry(release)
    if release.status.observed_generation != release.metadata.generation:
        return None
    failure = current_condition(release, READY, "False")
    if blocked := blocking_condition(release):
        if failure and failure.reason != blocked.reason:
            return StatusOutcome("failed", f"{failure.message}\n{blocked.message}", failure.reason)
        return StatusOutcome("held", blocked.message, blocked.reason)
    if failure:
        return StatusOutcome("failed", failure.message, failure.reason, _ACTION_GRACE_SECONDS)
    ready = current_condition(release, READY, "True")
    return StatusOutcome("ready", ready.message, ready.reason) if ready else None


def of_deletion(release: HelmRelease) -> StatusOutcome | None:
    """The failure that keeps a deleted HelmRelease from going away, or None if it only waits."""
    failure = _retried_failure(release)
    if failure is None or failure.reason in _WAITING_REASONS:
        return None
    return StatusOutcome("failed", failure.message, failure.reason, _INPUT_GRACE_SECONDS)


def current_condition(release: HelmRelease, type_: str, status: str) -> Condition | None:
    """The condition, if it has this status and observed the current generation."""
    found = conditions.find(release.status.conditions, type_)
    wanted = (status, release.metadata.generation)
    return found if found and (found.status, found.observed_generation) == wanted else None


def blocking_condition(release: HelmRelease) -> Condition | None:
    """The condition that says why a desired change is blocked."""
    synced = conditions.find(release.status.conditions, "Synced")
    return synced if synced and synced.reason in requests.BLOCKING_REASONS else None


def is_progressing(release: HelmRelease) -> bool:
    """Whether a reconcile is under way. It counts even if the release was suspended since."""
    reconciling = conditions.find(release.status.conditions, RECONCILING)
    return reconciling is not None and reconciling.reason == conditions.PROGRESSING


def running_action(release: HelmRelease) -> str:
    """The Helm action under way, such as `upgrade`, or `reconcile` between two. Empty if idle."""
    reconciling = conditions.find(release.status.conditions, RECONCILING)
    if reconciling is None or not is_progressing(release):
        return ""
    return named[1] if (named := _RUNNING.match(reconciling.message)) else "reconcile"


def is_unobserved(release: HelmRelease) -> bool:
    """Whether a change or a request is waiting, and no controller has started on it."""
    if is_progressing(release):
        return False
    status = release.status
    seen = [status.observed_generation, *(c.observed_generation for c in status.conditions)]
    return max(seen) < release.metadata.generation or _has_open_request(release)


def _has_open_request(release: HelmRelease) -> bool:
    if release.requested_at not in ("", release.status.last_handled_reconcile_at):
        return True
    try:
        return requests.open_request_of(release) is not None
    except ValueError:  # The controller reports an invalid request as Stalled.
        return False


def _retried_failure(release: HelmRelease) -> Condition | None:
    reconciling = current_condition(release, RECONCILING, "True")
    is_retrying = reconciling and reconciling.reason == conditions.PROGRESSING_WITH_RETRY
    return current_condition(release, READY, "False") if is_retrying else None


def _of_retry(release: HelmRelease) -> StatusOutcome | None:
    failure = _retried_failure(release)
    if failure is None or failure.message.endswith(reasons.SOURCE_BEING_FETCHED):
        return None
    if not failure.reason.startswith(_ACTION_REASON_PREFIXES):
        return StatusOutcome("failed", failure.message, failure.reason, _INPUT_GRACE_SECONDS)
    policy = RemediationPolicy.active(release)
    counted = policy and policy.failures == release.status.failures
    if policy and counted and policy.retry_interval is None and policy.failures <= policy.retries:
        return None  # A limited number of retries is left, so wait for their result.
    return StatusOutcome("failed", failure.message, failure.reason, _ACTION_GRACE_SECONDS)
