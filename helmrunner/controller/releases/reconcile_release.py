"""Prepares a HelmRelease for the reconcile loop: its inputs, requests, hold and target."""

import contextlib
import functools
import logging

from helmrunner import cel
from helmrunner.api import meta, reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.releases import deletion
from helmrunner.controller.releases.atomic_release import AtomicRelease
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders import pruning
from helmrunner.controller.releases.requests import held, local, sync
from helmrunner.controller.releases.requests.annotations import TERMINATED, Operation
from helmrunner.controller.releases.requests.rollback import run_requested_rollback
from helmrunner.controller.releases.rollout import follower
from helmrunner.controller.releases.scope import Scope
from helmrunner.controller.releases.services import Inputs, Services
from helmrunner.controller.releases.step_checks import ProjectStepChecks
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.context import ReleaseOptions
from helmrunner.helm.wait import health_checks
from helmrunner.kube.errors import KubeError
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import annotations, holds, plan, requests, strategy, transitions
from helmrunner.release.holds import BlockedChange
from helmrunner.release.requests import DesiredChange, Request
from helmrunner.release.strategy import End
from helmrunner.release.values import Values

_log = logging.getLogger(__name__)


async def reconcile_release(scope: Scope, operation: Operation, release: HelmRelease) -> End:
    """Reconciles a HelmRelease that is neither suspended nor being deleted."""
    services, stage = scope.services, scope.stage
    try:
        await _check_spec(services, release)
    except ProjectsUnreadable as error:
        # This transient error is the local cluster's, even if the release is in another.
        _log.warning("will try again: %s", error)
        operation.leave_open()
        return End(release, Requeue.backoff())
    needs_source = True
    try:
        release = stage(await services.chart_templates.remove_stale(release))
        release = stage(await services.chart_templates.apply(release))
        behind = await services.dependencies.check(release)
        needs_source = not local.is_involved(operation)
        before_fetch = await sync.fetch(services, operation, release)
        services.running_actions.forget_changes(release.key)
        inputs = await services.load_inputs(release)
    except Blocked as error:
        # A rollback, local files and drift correction must still work while a source is down.
        release = await run_requested_rollback(scope, operation, release, "", Values())
        if not needs_source and (end := await _without_source(scope, operation, release, error)):
            return end
        await held.check_drift(scope, release)
        raise
    choice = await follower.choose(services, operation, release, inputs)
    state = choice.change.state
    release = await run_requested_rollback(scope, operation, release, state, inputs.values)
    to_sync = choice.for_sync(operation.asks_for("sync"))
    # The fetch cannot have replaced a follower's chosen chart.
    before_fetch = before_fetch if to_sync.chosen is inputs else None
    synced = await sync.accept(
        services, operation, release, to_sync.change, before_fetch, to_sync.blocked
    )
    if synced:
        follower.audit_sync(scope, synced, to_sync)
        choice = choice if synced.revision else to_sync
    end = await _release_unless_held(scope, operation, release, choice, synced, behind)
    return follower.with_waiting(scope, choice, end)


async def _release_unless_held(
    scope: Scope,
    operation: Operation,
    release: HelmRelease,
    choice: follower.Choice,
    synced: Request | None,
    behind: Key | None,
) -> End:
    """Works out what blocks the change, and what a hold puts in its place."""
    services, written = scope.services, operation.as_written
    inputs, change = choice.chosen, choice.change
    hold = choice.lasting_hold(operation.hold)
    await operation.set_hold(hold)
    if hold and hold.chart:
        if found := await local.while_held(services, operation, release, inputs):
            return await _release(scope, operation, release, found[0], change, found[1], synced)
        await operation.set_hold(hold := None)
    approved = synced is not None or change.is_approved
    leaders = None if synced else choice.blocked
    blocked = holds.of(written, change.id, hold, approved=approved, behind=behind, leaders=leaders)
    if hold and hold.cause == "revision":
        inputs = await services.load_inputs(release, hold.revision)
        if hold.pinned and not inputs.change(written, hold.revision).is_named(hold.pinned):
            blocked = holds.of_moved_revision(hold)
    return await _release(scope, operation, release, inputs, change, blocked, synced)


async def hold_if_terminated(
    scope: Scope, operation: Operation, release: HelmRelease
) -> HelmRelease:
    """Writes the hold of a `terminate` request, before anything can end the reconcile early."""
    request = operation.asks_for("terminate")
    if request is None or release.metadata.deletion_timestamp:
        return release
    change = ""
    if release.spec.suspend:
        # A hold that names its change ends if the chart or the values change before the resume.
        with contextlib.suppress(
            Blocked, KubeError, ProjectsUnreadable, annotations.InvalidAnnotation
        ):
            annotations.check(release)
            await _check_spec(scope.services, release)
            change = (await scope.services.load_inputs(release)).change(operation.as_written).state
    hold = operation.hold_for(request, change)
    await operation.set_hold(hold)
    operation.answer = TERMINATED
    return holds.with_synced(release, holds.of_hold(hold))


async def _without_source(
    scope: Scope, operation: Operation, release: HelmRelease, error: Blocked
) -> End | None:
    """Releases requested or held local files, although the spec's own inputs cannot be loaded."""
    synced = await local.accept(scope.services, operation, release, "")
    if operation.asks_for("sync") and not synced and not operation.answer:
        operation.refuse(str(error))
    if not (found := await local.while_held(scope.services, operation, release, None)):
        return None
    inputs, blocked = found
    change = inputs.change(operation.as_written)
    return await _release(scope, operation, release, inputs, change, blocked, synced)


async def _release(
    scope: Scope,
    operation: Operation,
    release: HelmRelease,
    inputs: Inputs,
    change: DesiredChange,
    blocked: BlockedChange | None,
    synced: Request | None,
) -> End:
    """Uninstalls the old release if the target has changed, and then runs the loop."""
    services, chart, stage = scope.services, inputs.chart, scope.stage
    forced = transitions.is_requested(release, meta.FORCE_AT, release.status.last_handled_force_at)
    move = plan.for_changed_target(release, inputs.desired, blocked)
    if move and move.blocked_by:
        release = stage(transitions.attempting(release, inputs.desired))
        async with services.open_current(release) as helm:
            return await held.report_held(scope, release, helm, move.blocked_by)

    async with services.clusters.of(release) as cluster:
        if move:
            await _check_new_target(services, release, cluster, inputs, move.why)
            _log.info("%s, so the current release is uninstalled", move.why)
            release, failure = await deletion.uninstall_current(
                scope, release, cluster, inputs.values
            )
            if failure:
                return strategy.back_off(release)
        release = stage(transitions.attempting(release, inputs.desired, anew=synced is not None))
        pruner = pruning.for_chart(scope, release, cluster, chart.content, synced)
        options = ReleaseOptions(
            why_keep=pruner.why_keep, source_revision=chart.source_revision, pinned=chart.pinned
        )
        async with services.open(cluster, release, options=options) as helm:
            correct_drift = functools.partial(sync.correct_drift, services, operation, helm)
            loop = AtomicRelease(
                scope,
                helm,
                inputs,
                pruner=pruner,
                checks=ProjectStepChecks(scope, helm, inputs),
                gate=held.HoldGate(scope, helm, blocked),
                correct_drift=correct_drift if synced else None,
            )
            why_outdated = functools.partial(_why_outdated, services, inputs, change)
            with services.running_actions.cancellable(operation.as_written, helm, why_outdated):
                end = await loop.reconcile(release, forced=forced)
    # A failed verification of an outdated revision leaves the desired one yet to be attempted.
    is_attempted = end.release.status.last_attempted_generation == release.metadata.generation
    return end if is_attempted else End(end.release, Requeue.now())


async def _check_spec(services: Services, release: HelmRelease) -> None:
    try:
        await health_checks.compile(release.spec.health_check_exprs)
    except cel.InvalidExpression as error:
        raise Blocked(reasons.INVALID_CEL_EXPRESSION, str(error), until="change") from None
    services.charts.check_reference(release)
    follower.check_references(services, release)
    try:
        await services.project_checks.check_spec(release)
    except Blocked:
        services.stop_watching(release.key)
        raise


async def _check_new_target(
    services: Services, release: HelmRelease, cluster: Cluster, inputs: Inputs, why: str
) -> None:
    """Checks that the new name is free and that the projects allow the new release."""
    async with services.open(cluster, release) as helm:
        stored = await helm.observe()
        await services.ownership.check(release, helm.target, stored.owner if stored else None)
        if not await services.project_checks.check_change(
            release, helm, inputs.chart, inputs.values, upgrading=False
        ):
            message = (
                f"{why}, but the chart does not render, so it cannot be checked against the "
                "release's projects; nothing was uninstalled. See `helmrunner diff`"
            )
            raise Blocked("InstallFailed", message)


async def _why_outdated(
    services: Services, inputs: Inputs, change: DesiredChange, now: HelmRelease
) -> str | None:
    """Says what has changed since the running action began with `inputs`."""
    if holds.of(now, "", None):
        return None  # The new change would have to wait, which would leave the release failed.

    def state(release: HelmRelease, inputs: Inputs) -> str:
        return requests.change_id(release, inputs.chart.version, inputs.values_digest)

    if annotations.is_follower(now) and not await follower.keeps_chart(services, change, now):
        return None  # Another chart may have to wait for the leaders.
    if state(now, inputs) != state(change.release, inputs):
        return "the spec has changed"
    same = state(now, await services.load_inputs(now)) == change.state
    return None if same else "the chart or the values have changed"
