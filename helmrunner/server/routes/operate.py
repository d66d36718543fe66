"""Sync, rollback, terminate, suspend and resume: changes that need no right to edit the spec."""

from typing import Annotated, Any

from fastapi import APIRouter, Response

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.preview.requests import of_rollback, of_sync
from helmrunner.operations.write import requests
from helmrunner.operations.write.suspend import set_suspend
from helmrunner.release.requests import Request
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import RELEASE, Grant, requires
from helmrunner.server.models.diffs import Diff
from helmrunner.server.models.operations import Done, Operation, RollbackOptions, SyncOptions

router = APIRouter(prefix=RELEASE, tags=["operations"])

_DRY_RUN: dict[int | str, dict[str, Any]] = {200: {"model": Operation, "description": "A dry run"}}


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
        await grant.require(Permission.MANIFESTS)
    release = await grant.release()
    requests.check(release, "sync")
    request = requests.sync(
        release, revision=options.revision, change=options.change, keep_removed=not options.prune
    )
    if not options.dry_run:
        return await _submit(grant, release, request, Operation(change=request.change))
    found = await grant.server.reader.diff(release, grant.caller, options.revision)
    response.status_code = 200
    diff = Diff.of(of_sync(found, prune=options.prune))
    return Operation(diff=diff, change=diff.change)


@router.post("/rollback", status_code=202, responses=_DRY_RUN)
async def roll_back_release(
    grant: Annotated[Grant, requires(Permission.ROLLBACK)],
    response: Response,
    options: RollbackOptions | None = None,
) -> Operation:
    """Go back to an earlier Helm revision, and hold it until a change or a sync."""
    options = options or RollbackOptions()
    if options.dry_run:
        await grant.require(Permission.MANIFESTS)
    async with grant.open_view() as view:
        requests.check(view.release, "rollback")
        target = requests.choose_rollback_target(view, options.revision)
        result = Operation(revision=target.version, warnings=target.warnings)
        if options.dry_run:
            response.status_code = 200
            result.diff = Diff.of(await of_rollback(view, target.version))
            return result
    return await _submit(grant, view.release, requests.rollback(target.version), result)


@router.post("/terminate", status_code=202)
async def terminate_release(grant: Annotated[Grant, requires(Permission.TERMINATE)]) -> Operation:
    """End the running action or the open request."""
    return await _submit(grant, await grant.release(), requests.terminate(), Operation())


@router.post("/suspend")
async def suspend_release(grant: Annotated[Grant, requires(Permission.SUSPEND)]) -> Done:
    return await _set_suspend(grant, suspend=True)


@router.post("/resume")
async def resume_release(grant: Annotated[Grant, requires(Permission.RESUME)]) -> Done:
    return await _set_suspend(grant, suspend=False)


async def _submit(
    grant: Grant, release: HelmRelease, request: Request, result: Operation
) -> Operation:
    user = grant.caller.user.name
    result.request = await requests.submit(grant.server.kube, release, request, by=user)
    # Audit it here: the controller's own event is lost if the request is replaced before it runs.
    what = " to ".join(filter(None, (request.operation, request.revision)))
    warnings = await grant.audit(release, "Submitted", f"{what} asked for")
    result.warnings = [*result.warnings, *warnings]
    return result


async def _set_suspend(grant: Grant, *, suspend: bool) -> Done:
    word, user = "suspended" if suspend else "resumed", grant.caller.user.name
    done = await set_suspend(grant.server.kube, grant.key, suspend=suspend, by=user)
    if done.changed:
        grant.log(word.capitalize(), word)
    else:
        word = "was already suspended" if suspend else "was not suspended"
    return Done(changed=done.changed, message=f"{grant.key} {word}", warnings=done.warnings)
