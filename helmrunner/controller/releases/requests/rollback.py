"""Carries out a requested `rollback` or `terminate`, and holds the release afterwards."""

from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext
from helmrunner.controller.releases.actions.rollback_remediation import rollback_remediation
from helmrunner.controller.releases.actions.unlock import unlock
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders import pruning
from helmrunner.controller.releases.requests.annotations import TERMINATED, Answer, Operation
from helmrunner.controller.releases.scope import Scope
from helmrunner.release import history, holds, record, transitions
from helmrunner.release.values import Values


async def run_requested_rollback(
    scope: Scope, operation: Operation, release: HelmRelease, change: str, values: Values
) -> HelmRelease:
    """A termination is the same without the rollback. `change` is empty if it is not known."""
    request = operation.asks_for("rollback") or operation.asks_for("terminate")
    if request is None:
        return release
    services = scope.services
    services.stop_watching(release.key)
    async with services.open_current(release) as helm:
        if why := await services.project_checks.why_target_denied(release, helm):
            await operation.restore_hold()
            operation.answer = Answer(False, why)
            return release
        context = ActionContext(scope, helm, values)
        seen = await services.observe_own(release, helm)
        # The hold is written first, so that no upgrade undoes the rollback after a crash.
        await operation.set_hold(operation.hold_for(request, change))
        if seen and record.is_pending(seen.snapshot.status):
            release = scope.stage((await unlock(context, release, seen.snapshot)).release)
        if request.operation == "terminate":
            operation.answer = TERMINATED
        else:
            release = await _roll_back(context, operation, release, request.revision)
        services.records.pop(release.key, None)
    if operation.hold:
        release = holds.with_synced(release, holds.of_hold(operation.hold))
    return scope.stage(release)


async def _roll_back(
    context: ActionContext, operation: Operation, release: HelmRelease, revision: str
) -> HelmRelease:
    scope, helm = context.scope, context.helm
    stored = await helm.storage.get(int(revision)) if revision.isdecimal() else None
    if stored is None:
        return await _refuse(scope, operation, release, f"the release has no revision {revision}")
    known = [each for each in release.status.history if each.version == stored.version]
    target = known[0] if known else history.snapshot_of(stored)
    try:
        await scope.services.project_checks.check_rollback(release, helm, target)
    except Blocked as error:
        return await _refuse(scope, operation, release, str(error))

    pruner = pruning.for_revision(scope, release, helm.cluster, target)
    helm = helm.with_options(replace(helm.options, why_keep=pruner.why_keep))
    if not release.status.history:
        release = await pruner.adopt(release, helm.storage)
    before = release.status.conditions
    # A restored status may lack the storage namespace, without which a history names no release.
    release = transitions.changed(release, storage_namespace=helm.target.storage_namespace)
    pruner.before_action(scope.stage(release), remediating=False)
    with scope.services.running_actions.cancellable(operation.as_written, helm):
        release, failure = await rollback_remediation(replace(context, helm=helm), release, target)
    release = pruner.after_action(release)

    if failure is None:
        operation.answer = Answer(True, f"rolled back to {history.describe(target)}")
    else:
        why = f"Helm rollback failed: {failure.cause}"
        if failure.had_no_effect:
            release = transitions.changed(release, conditions=before)
            return await _refuse(scope, operation, release, why)
        operation.answer = Answer(False, why)
    return scope.stage(transitions.rolled_back_by_request(release))


async def _refuse(
    scope: Scope, operation: Operation, release: HelmRelease, why: str
) -> HelmRelease:
    """Fails a rollback that has changed nothing, which therefore leaves no hold."""
    scope.stage(release)
    operation.answer = Answer(False, why)
    await operation.restore_hold()
    return release
