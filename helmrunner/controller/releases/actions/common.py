"""What every action does around its call to Helm: status, metrics, history and events."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from helmrunner.api import reasons
from helmrunner.api.actions import Action
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.concurrency import tasks
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases.actions import delay_report
from helmrunner.controller.releases.scope import Scope
from helmrunner.helm.errors import ActionError
from helmrunner.helm.outcome import Outcome
from helmrunner.helm.release import Release
from helmrunner.release import conditions, history, projects, state, transitions
from helmrunner.release.objects import immutability
from helmrunner.release.state import Desired
from helmrunner.release.strategy import Failure
from helmrunner.release.values import Values

HelmCall = Callable[[], Awaitable[Outcome]]


@dataclass(frozen=True)
class ActionContext:
    scope: Scope
    helm: Release
    values: Values
    """What an install or an upgrade releases. For other actions they only say what to mask."""
    may_be_exempt: bool = True
    """See `Plan.may_be_exempt`."""


class Result(NamedTuple):
    """The release with an action's effect in its status, and the failure if there was one."""

    release: HelmRelease
    failure: Failure | None = None


class HelmRun(NamedTuple):
    """What one call to Helm did. `release` has the revisions that it wrote in its history."""

    release: HelmRelease
    failure: Failure | None
    outcome: Outcome
    seconds: float


async def run_helm(
    context: ActionContext,
    release: HelmRelease,
    action: Action,
    call: HelmCall,
    *,
    oci_digest: str = "",
    recorded_as: str | None = None,
) -> HelmRun:
    """Writes into the status that the action is running, and only then calls Helm.

    `recorded_as` is the action to name in the newest snapshot, if that is not `action`.
    """
    scope = context.scope
    await scope.may_start_action()
    release = scope.stage(transitions.running(release, action, release.timeout(action)))
    await scope.write_status(release)
    started, failure = time.monotonic(), None
    ending: instruments.Outcome = "succeeded"
    try:
        async with tasks.background(delay_report.report(scope, context.helm, release)):
            outcome = await call()
    except ActionError as error:
        outcome, failure, ending = error.outcome, _failure(context, error), _ending(error)
    except asyncio.CancelledError:
        instruments.action_ended(action, "interrupted", time.monotonic() - started)
        raise
    seconds = time.monotonic() - started
    instruments.action_ended(action, ending, seconds)
    named = action if recorded_as is None else recorded_as
    release = await asyncio.to_thread(with_revisions, context, release, outcome, named, oci_digest)
    for notice in outcome.notices:
        scope.emit_event(notice.reason, notice.message, warning=notice.warning)
    return HelmRun(release, failure, outcome, seconds)


def with_revisions(
    context: ActionContext, release: HelmRelease, outcome: Outcome, action: str, oci_digest: str
) -> HelmRelease:
    """Puts the records that an action wrote into the history. It hashes them, so use a thread."""
    algorithm = context.scope.services.settings.snapshot_digest_algo
    known = history.with_edits(release.status.history, outcome.edited, algorithm=algorithm)
    known = history.with_records(
        known, outcome.records, action=action, oci_digest=oci_digest, algorithm=algorithm
    )
    if {each.version for each in known} - {each.version for each in release.status.history}:
        release = transitions.without(release, conditions.VERIFIED)
    return transitions.changed(release, history=known)


def report(context: ActionContext, result: Result, type_: str, about: Desired | Snapshot) -> Result:
    """Emits the condition that the action set as an event, with Helm's log if it failed."""
    if condition := conditions.find(result.release.status.conditions, type_):
        log = result.failure.log if result.failure else ""
        message = condition.message + (reasons.HELM_LOG_HEADING + log if log else "")
        warning = condition.reason.endswith(("Failed", immutability.REASON))
        context.scope.emit_event(condition.reason, message, warning=warning, about=about)
    return result


def _failure(context: ActionContext, error: ActionError) -> Failure:
    had_no_effect = not error.outcome.records
    exempt, exemption = context.may_be_exempt or had_no_effect, ""
    if exempt and error.violations:
        exemption = projects.VIOLATION
    elif exempt and error.transient and not error.interrupted:
        exemption = state.HELM_KILLED if error.killed else state.API_SERVER_UNAVAILABLE
    return Failure(
        error.cause,
        error.log,
        had_no_effect=had_no_effect,
        interrupted=exempt and error.interrupted,
        exemption=exemption,
        immutable=error.immutable,
        violations=error.violations,
    )


def _ending(error: ActionError) -> instruments.Outcome:
    if error.interrupted:
        return "interrupted"
    return "faulted" if error.transient and not error.violations else "failed"
