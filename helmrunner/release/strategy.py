"""When the reconcile loop stops, and when the release is requeued: Flux's release strategy.

Each step runs at most once in a reconcile, where install and upgrade count as one, and a
remediation ends it. With `preserveValues`, an out-of-sync release may be upgraded twice.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import HelmReleaseStatus
from helmrunner.concurrency.requeue import Requeue
from helmrunner.formats import durations
from helmrunner.release import conditions, history, transitions
from helmrunner.release.plan import Plan
from helmrunner.release.projects import Violation
from helmrunner.release.remediation import RemediationPolicy
from helmrunner.release.rollout import verification
from helmrunner.release.state import ReleaseState, Stall, Step

RELEASING = (Step.INSTALL, Step.UPGRADE)


class End(NamedTuple):
    """The release with its status at the end of a reconcile, and when to reconcile it again."""

    release: HelmRelease
    requeue: Requeue


@dataclass(frozen=True)
class Failure:
    """How a Helm action failed."""

    cause: str
    log: str = ""
    had_no_effect: bool = False
    """Whether Helm had stored nothing yet, so that there is nothing to remediate."""
    interrupted: bool = False
    """Whether a change or a request ended the action. That uses no retry."""
    exemption: str = ""
    """The condition's reason, if a transient error or a project ended it without using a retry."""
    immutable: bool = False
    violations: tuple[Violation, ...] = ()


@dataclass(frozen=True)
class Taken:
    """What the loop has done so far in this reconcile."""

    status_at_start: HelmReleaseStatus
    forced: bool = False
    """Whether a forced upgrade is still due."""
    steps: tuple[Step | Stall, ...] = ()

    def plus(self, planned: Plan) -> "Taken":
        forced = self.forced and not planned.restored and planned.step not in RELEASING
        return replace(self, forced=forced, steps=(*self.steps, _kind(planned.step)))


def end_before_step(planned: Plan, taken: Taken) -> End | None:
    """Ends the reconcile if the planned step must not run now."""
    release, step = planned.release, planned.step
    if isinstance(step, Stall):
        return _stall(release, step)
    if planned.moved:  # The next reconcile uninstalls the old release before it enters the loop.
        return back_off(release)
    # Helm needs two upgrades to turn a preserved value into a null.
    twice = release.spec.upgrade.preserve_values and planned.state is ReleaseState.OUT_OF_SYNC
    if taken.steps.count(_kind(step)) >= (2 if twice else 1):
        return _instead_of_repeating(release)
    if (delay := planned.delay) and (delay.is_interval or not taken.steps):
        # The release was enqueued early, and Ready may still name the cause of that.
        release = transitions.summarized(release)
        if delay.is_interval and (retry := _retry_on_failure(release)):
            return End(retry.release, Requeue.after(delay.seconds, jitter=False))
        return End(transitions.retrying(release), Requeue.backoff(delay.seconds))
    return None


def before_step(planned: Plan) -> HelmRelease:
    """The release with the history that the planned step starts from."""
    release = planned.release
    if planned.state is ReleaseState.UNMANAGED and planned.stored:
        if planned.unrecorded:
            release = transitions.changed(release, failures=release.status.failures + 1)
        return transitions.adopting(release, planned.stored)
    return transitions.trimmed(release) if planned.state is ReleaseState.FAILED else release


def after_step(
    planned: Plan, taken: Taken, release: HelmRelease, failure: Failure | None
) -> HelmRelease:
    """Completes the status that a step returned, with what only the plan knows."""
    if planned.rollback_target and not (failure and failure.had_no_effect):
        release = transitions.rolled_back(release, planned.rollback_target, taken.status_at_start)
    upgraded = planned.step is Step.UPGRADE
    if upgraded and failure is None:
        release = verification.opened(
            release, planned.release, planned.stored, unrecorded=planned.unrecorded
        )
    if (upgraded or planned.state is ReleaseState.FAILED) and not release.status.history:
        # Helm stored nothing, so the old history still says where the release is.
        release = transitions.changed(release, history=planned.release.status.history)
    latest, stored = history.latest(release.status.history), planned.stored
    if planned.restored and upgraded and latest and stored and latest.version == stored.version:
        # The restored revision is not the desired one and was not replaced, so it stays unmanaged.
        release = transitions.changed(release, history=[], inventory=None)
    return release


def end_after_step(planned: Plan, release: HelmRelease, failure: Failure | None) -> End | None:
    """Ends the reconcile, unless the loop should plan another step."""
    if planned.step in (Step.ROLLBACK, Step.UNINSTALL):
        return _after_remediation(release, failure)
    if failure is None:
        return None
    if failure.exemption or planned.step is Step.FINISH_UNINSTALL:
        return back_off(release)
    if failure.interrupted:
        return End(transitions.retrying(release), Requeue.now())
    if failure.had_no_effect:
        return _retry_on_failure(release) or back_off(release)
    return None


def back_off(release: HelmRelease) -> End:
    return End(transitions.retrying(release), Requeue.backoff())


def _kind(step: Step | Stall) -> Step | Stall:
    return Step.UPGRADE if step is Step.INSTALL else step


def _after_remediation(release: HelmRelease, failure: Failure | None) -> End:
    active = RemediationPolicy.active(release)
    still_due = failure and (failure.had_no_effect or failure.exemption)
    if active is None or not active.exhausted or still_due:
        return back_off(release)
    if (active.action, active.remediation) == ("upgrade", "uninstall"):
        return back_off(release)  # The install that follows has retries of its own.
    return _stall(release, Stall.of(active))


def _instead_of_repeating(release: HelmRelease) -> End:
    if conditions.is_true(release.status.conditions, conditions.READY):
        message = "the stored release is not the one that was just made; who else writes it?"
        release = transitions.not_ready(release, reasons.RECONCILE_ERROR, message)
    active = RemediationPolicy.active(release)
    if active and active.exhausted:
        return _stall(release, Stall.of(active))
    return _retry_on_failure(release) or back_off(release)


def _retry_on_failure(release: HelmRelease) -> End | None:
    active = RemediationPolicy.active(release)
    if active is None or active.retry_interval is None:
        return None
    message = f"retrying after {durations.format(active.retry_interval)}"
    return End(transitions.retrying(release, message), Requeue.after(active.retry_interval))


def _stall(release: HelmRelease, stall: Stall) -> End:
    return End(transitions.stalled(release, stall), Requeue.done())
