"""Creating, updating and deleting a HelmRelease.

The writes carry the caller's own token, so that the cluster's admission rules judge the caller.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.kube import errors
from helmrunner.operations import deletion, editing, listing
from helmrunner.operations.editing import Edit
from helmrunner.server.context import RELEASE, Authenticated, Grant, Server, may
from helmrunner.server.models import Deletion, Written
from helmrunner.server.permissions import Permission
from helmrunner.server.problems import Problem

router = APIRouter(tags=["releases"])

Manifest = Annotated[Object, Body(description="A HelmRelease of helm.toolkit.fluxcd.io/v2.")]
DryRun = Annotated[bool, Query(alias="dryRun", description="Change nothing.")]
Validate = Annotated[bool, Query(description="Check that the source has the chart.")]
_EXISTED: dict[int | str, dict[str, Any]] = {200: {"model": Written, "description": "It existed"}}


@router.post("/releases", status_code=201, responses=_EXISTED)
async def create_release(
    body: Manifest,
    server: Server,
    caller: Authenticated,
    response: Response,
    upsert: Annotated[bool, Query(description="Update a release that is different.")] = False,
    validate: Validate = True,
    dry_run: DryRun = False,
) -> Written:
    """Repeating a creation succeeds."""
    wanted = editing.checked(body)
    grant = Grant(server, caller, key := Key.of(wanted), Permission.CREATE)
    await server.authorizer.require(caller.user, Permission.CREATE, Key(key.namespace, ""))
    try:
        return await _write(grant, partial(editing.create, caller.kube, wanted), validate, dry_run)
    except errors.Conflict:
        response.status_code = 200
    if not await server.authorizer.allows(caller.user, Permission.GET, key):
        raise Problem(409, f"HelmRelease '{key}' exists")
    live = await listing.find_object(caller.kube, key)
    editing.refuse_deleted(live)
    if editing.is_repeated(wanted, live):
        return Written(action="unchanged", object=editing.editable(live), dry_run=dry_run)
    if not upsert:
        raise Problem(409, f"HelmRelease '{key}' exists and is different; upsert=true replaces it")
    await grant.also(Permission.UPDATE)
    return await _write(grant, partial(editing.update, caller.kube, wanted), validate, dry_run)


@router.put(RELEASE)
async def update_release(
    body: Manifest,
    grant: Annotated[Grant, may(Permission.UPDATE)],
    generation: Annotated[
        int | None, Query(alias="ifGeneration", description="Fail if it is at another.")
    ] = None,
    validate: Validate = True,
    dry_run: DryRun = False,
) -> Written:
    """Replaces the spec, and the labels and annotations if the body has them."""
    if isinstance(metadata := body.get("metadata", {}), dict):
        body["metadata"] = grant.key._asdict() | metadata
    wanted = editing.checked(body)
    if Key.of(wanted) != grant.key:
        raise Problem(422, f"the body is about '{Key.of(wanted)}', and the path '{grant.key}'")
    update = partial(editing.update, grant.caller.kube, wanted, generation=generation)
    return await _write(grant, update, validate, dry_run)


@router.delete(RELEASE)
async def delete_release(
    grant: Annotated[Grant, may(Permission.DELETE)],
    cascade: Annotated[bool, Query(description="Uninstall the Helm release.")] = True,
    dry_run: DryRun = False,
) -> Deletion:
    """Returns once the deletion has begun. The controller finishes it."""
    if not cascade:
        await grant.also(Permission.PATCH)
    if dry_run:
        await grant.also(Permission.GET)
    release = await grant.release()
    plan = deletion.plan(release, cascade=cascade)
    if dry_run:
        return Deletion(changed=False, message=f"{grant.key} would be deleted", plan=plan)
    message = await deletion.begin(grant.caller.kube, release, cascade=cascade)
    warnings = await grant.audit(release, deletion.REASON, message)
    return Deletion(changed=True, message=f"{grant.key} {message}", plan=plan, warnings=warnings)


async def _write(
    grant: Grant, write: Callable[..., Awaitable[Edit]], validate: bool, dry_run: bool
) -> Written:
    # The dry run comes first: the server must not fetch or render what the cluster would refuse.
    edit, warnings = await write(dry_run=True), []
    if edit.action != "unchanged":
        release = HelmRelease.parse(edit.obj)
        warnings += await grant.server.deputy.validate(release, grant.caller, fetch=validate)
    if edit.action != "unchanged" and not dry_run:
        edit = await write(dry_run=False)
        message = f"Applied ({edit.action})"
        warnings += await grant.audit(HelmRelease.parse(edit.obj), "Applied", message)
    return Written(
        action=edit.action, object=editing.editable(edit.obj), dry_run=dry_run, warnings=warnings
    )
