"""Sync, rollback, terminate, suspend and resume: changes that need no right to edit the spec."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations import outcomes
from helmrunner.operations.effects import Effect, suspension
from helmrunner.operations.effects import requests as effects
from helmrunner.operations.effects.steps import Dependencies
from helmrunner.operations.preview.requests import of_rollback, of_sync
from helmrunner.operations.write import requests
from helmrunner.operations.write.suspend import set_suspend
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release.requests import Request
from helmrunner.server import visibility
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import RELEASE, Grant, requires
from helmrunner.server.models.diffs import Diff
from helmrunner.server.models.operations import (
    DryRun,
    Operation,
    RequestOutcome,
    RollbackOptions,
    Suspension,
    SyncOptions,
    TerminateOptions,
)

router = APIRouter(prefix=RELEASE, tags=["operations"])

_DRY_RUN: dict[int | str, dict[str, Any]] = {200: {"model": Operation, "description": "A dry run"}}
IfFingerprint = Annotated[
    str,
    Query(alias="ifFingerprint", max_length=64, description="Fail unless a dry run gave this."),
]


@router.post("/sync", status_code=202, responses=_DRY_RUN)
async def sync_release(
    grant: Annotated[Grant, requires(Permission.SYNC)],
    response: Response,
    options: SyncOptions | None = None,
) -> Operation:
    """Release what the spec asks for now: end a hold, try again, and correct drift."""
    options = options or SyncOptions()
    if options.revision:
        await grant.require(Permission.REVISION)
    if options.dry_run:
        await grant.require(Permission.MANIFESTS if options.diff else Permission.GET)
    release = await grant.release()
    requests.check(release, "sync")
    request = requests.sync(
        release, revision=options.revision, change=options.change, keep_removed=not options.prune
    )
    if not options.dry_run:
        result = Operation(change=request.change)
        return await _submit(grant, release, request, result, options.if_fingerprint)
    response.status_code, found = 200, None
    if options.diff:
        found = await grant.server.reader.diff(release, grant.caller, options.revision)
        found = of_sync(found, prune=options.prune)
    needs = await _dependencies(grant, release)
    return Operation(
        diff=_shown(found),
        change=found.change if found else "",
        effects=effects.of_sync(release, found, needs, options.revision),
        refusal=effects.refusal(found),
        fingerprint=requests.fingerprint(release),
    )


@router.post("/rollback", status_code=202, responses=_DRY_RUN)
async def roll_back_release(
    grant: Annotated[Grant, requires(Permission.ROLLBACK)],
    response: Response,
    options: RollbackOptions | None = None,
) -> Operation:
    """Go back to an earlier Helm revision, and hold it until a change or a sync."""
    options = options or RollbackOptions()
    if options.dry_run:
        await grant.require(Permission.MANIFESTS if options.diff else Permission.GET)
    async with grant.open_view() as view:
        requests.check(view.release, "rollback")
        target = requests.choose_rollback_target(view, options.revision)
        result = Operation(revision=target.version, warnings=target.warnings)
        if options.dry_run:
            response.status_code = 200
            found = await of_rollback(view, target.version) if options.diff else None
            result.diff, result.refusal = Diff.of(found) if found else None, effects.refusal(found)
            result.effects = effects.of_rollback(view.release, target.version, found)
            return result
    return await _submit(grant, view.release, requests.rollback(target.version), result)


@router.post("/terminate", status_code=202, responses=_DRY_RUN, response_model=Operation)
async def terminate_release(
    grant: Annotated[Grant, requires(Permission.TERMINATE)],
    options: TerminateOptions | None = None,
) -> Operation | Response:
    """End the running action or the open request."""
    if not (options and options.dry_run):
        return await _submit(grant, await grant.release(), requests.terminate(), Operation())
    await grant.require(Permission.GET)
    requests.check(release := await grant.release(), "terminate")
    result = Operation(effects=effects.of_terminate(release))
    return Response(result.model_dump_json(), media_type="application/json")


@router.get("/request")
async def get_request_outcome(
    grant: Annotated[Grant, requires(Permission.GET)],
    id_: Annotated[str, Query(alias="id", max_length=64, description="The request's id.")],
) -> RequestOutcome:
    """The controller's answer to a sync, a rollback or a termination. It is cheap to poll."""
    release = await grant.release()
    if found := requests.outcome_by_id(release, id_):
        authorizer, user = grant.server.authorizer, grant.caller.user
        hidden = await visibility.hidden_namespaces(authorizer, user, (), found.message)
        message = visibility.reworded(found.message, grant.key.namespace, hidden)
        return RequestOutcome.model_validate({"outcome": found.kind, "message": message})
    action = outcomes.running_action(release)
    message = f"the {action} is running" if action else "the controller has not answered yet"
    return RequestOutcome(outcome="open", message=message)


@router.post("/suspend")
async def suspend_release(
    grant: Annotated[Grant, requires(Permission.SUSPEND)],
    dry_run: DryRun = False,
    previewed: IfFingerprint = "",
) -> Suspension:
    if not dry_run:
        return await _set_suspend(grant, previewed, suspend=True)
    await grant.require(Permission.GET)
    release = await grant.release()
    return _previewed(release, suspension.of_suspend(release), None, suspend=True)


@router.post("/resume")
async def resume_release(
    grant: Annotated[Grant, requires(Permission.RESUME)],
    dry_run: DryRun = False,
    previewed: IfFingerprint = "",
) -> Suspension:
    if not dry_run:
        return await _set_suspend(grant, previewed, suspend=False)
    await grant.require(Permission.GET)
    release, server, diff = await grant.release(), grant.server, None
    may_see = await server.authorizer.allows(grant.caller.user, Permission.MANIFESTS, grant.key)
    if may_see and release.spec.suspend:
        diff = await server.reader.diff(release, grant.caller)
    found = suspension.of_resume(release, diff, await _dependencies(grant, release))
    return _previewed(release, found, diff, suspend=False)


async def _dependencies(grant: Grant, release: HelmRelease) -> Dependencies:
    """Reads as the caller, who learns nothing about a dependency that they may not get."""
    additive = grant.server.settings.feature_gates.additive_cel_dependency_check
    return await Dependencies.of(grant.caller.kube, release, additive=additive)


def _shown(diff: ReleaseDiff | None) -> Diff | None:
    """Marks the warnings about what blocks a change as superseded, since the effects say that."""
    return Diff.of(replace(diff, superseded=diff.superseded + diff.blockers)) if diff else None


def _previewed(
    release: HelmRelease, found: list[Effect], diff: ReleaseDiff | None, *, suspend: bool
) -> Suspension:
    word = "would be suspended" if suspend else "would be resumed"
    if release.spec.suspend == suspend:
        word = "is already suspended" if suspend else "is not suspended"
    return Suspension(
        changed=False,
        message=f"{release.key} {word}",
        effects=found,
        diff=_shown(diff),
        fingerprint=requests.fingerprint(release),
    )


async def _submit(
    grant: Grant, release: HelmRelease, request: Request, result: Operation, previewed: str = ""
) -> Operation:
    kube, user = grant.server.kube, grant.caller.user.name
    result.request = await requests.submit(kube, release, request, by=user, previewed=previewed)
    # Audit it here: the controller's own event is lost if the request is replaced before it runs.
    what = " to ".join(filter(None, (request.operation, request.revision)))
    warnings = await grant.audit(release, "Submitted", f"{what} asked for")
    result.warnings = [*result.warnings, *warnings]
    return result


async def _set_suspend(grant: Grant, previewed: str, *, suspend: bool) -> Suspension:
    word, user = "suspended" if suspend else "resumed", grant.caller.user.name
    kube = grant.server.kube
    done = await set_suspend(kube, grant.key, suspend=suspend, by=user, previewed=previewed)
    if done.changed:
        grant.log(word.capitalize(), word)
    else:
        word = "was already suspended" if suspend else "was not suspended"
    return Suspension(changed=done.changed, message=f"{grant.key} {word}", warnings=done.warnings)
