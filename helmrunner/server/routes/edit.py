"""The routes that create, update and delete a HelmRelease.

The writes use the caller's own token, so that the cluster's admission control sees the caller.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.kube import errors
from helmrunner.operations.effects import Effect, deletion
from helmrunner.operations.read import listing
from helmrunner.operations.write import delete, edit
from helmrunner.server.auth.authorization import EVERYWHERE, Permission
from helmrunner.server.context import RELEASE, Authenticated, Grant, Server, requires
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.operations import Deletion, DryRun, Written

router = APIRouter(tags=["releases"])

Manifest = Annotated[Object, Body(description="A HelmRelease of helm.toolkit.fluxcd.io/v2.")]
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
    wanted = edit.validated(body)
    grant = Grant(server, caller, key := Key.of(wanted), Permission.CREATE)
    await server.authorizer.require(caller.user, Permission.CREATE, Key(key.namespace, ""))
    try:
        return await _write(grant, partial(edit.create, caller.kube, wanted), validate, dry_run)
    except errors.Conflict:
        response.status_code = 200
    if not await server.authorizer.allows(caller.user, Permission.GET, key):
        raise HttpError(409, f"HelmRelease '{key}' exists")
    live = await listing.find_object(caller.kube, key)
    edit.refuse_deleted(live)
    if edit.is_repeated(wanted, live):
        return Written(action="unchanged", object=edit.editable(live), dry_run=dry_run)
    if not upsert:
        problem = f"HelmRelease '{key}' exists and is different; upsert=true replaces it"
        raise HttpError(409, problem)
    await grant.require(Permission.UPDATE)
    return await _write(grant, partial(edit.update, caller.kube, wanted), validate, dry_run)


@router.put(RELEASE)
async def update_release(
    body: Manifest,
    grant: Annotated[Grant, requires(Permission.UPDATE)],
    generation: Annotated[
        int | None, Query(alias="ifGeneration", description="Fail at any other generation.")
    ] = None,
    validate: Validate = True,
    dry_run: DryRun = False,
) -> Written:
    """Replaces the spec, and the labels and annotations if the body has them."""
    if isinstance(metadata := body.get("metadata", {}), dict):
        body["metadata"] = grant.key._asdict() | metadata
    wanted = edit.validated(body)
    if Key.of(wanted) != grant.key:
        raise HttpError(422, f"the body is about '{Key.of(wanted)}', and the path '{grant.key}'")
    update = partial(edit.update, grant.caller.kube, wanted, generation=generation)
    return await _write(grant, update, validate, dry_run)


@router.delete(RELEASE)
async def delete_release(
    grant: Annotated[Grant, requires(Permission.DELETE)],
    cascade: Annotated[bool, Query(description="Uninstall the Helm release.")] = True,
    dry_run: DryRun = False,
) -> Deletion:
    """Returns once the deletion has begun. The controller finishes it."""
    if not cascade:
        await grant.require(Permission.PATCH)
    if dry_run:
        await grant.require(Permission.GET)
    release = await grant.release()
    if dry_run:
        message, effects = f"{grant.key} would be deleted", await _effects(grant, release, cascade)
        plan = _plan(release, cascade, effects)
        return Deletion(changed=False, message=message, plan=plan, effects=effects)
    plan = _plan(release, cascade, await _brief_effects(grant, release, cascade))
    message = await delete.begin(grant.caller.kube, release, cascade=cascade)
    warnings = await grant.audit(release, delete.REASON, message)
    return Deletion(changed=True, message=f"{grant.key} {message}", plan=plan, warnings=warnings)


def _plan(release: HelmRelease, cascade: bool, effects: list[Effect]) -> list[str]:
    """The effects know more than `delete.plan`, which reads only the HelmRelease."""
    plan = delete.plan(release, cascade=cascade)
    if delete.why_left_running(release, cascade=cascade):
        return plan
    if any(each.action == "uninstall" for each in effects):
        return plan
    return [plan[0], *(each.message for each in effects if each.action in ("keep", "skip"))]


async def _brief_effects(grant: Grant, release: HelmRelease, cascade: bool) -> list[Effect]:
    """Enough for the plan. The deletion waits for these, so a silent cluster gets little time."""
    server = grant.server
    return await deletion.of(
        release,
        server.kube,
        server.reader.clusters,
        cascade=cascade,
        naming=server.releases.naming,
        projects=server.projects,
        for_caller=True,
        with_manifests=False,
        seconds=5,
    )


async def _effects(grant: Grant, release: HelmRelease, cascade: bool) -> list[Effect]:
    server, user = grant.server, grant.caller.user
    known = server.releases.releases
    dependants = [key for key, each in known.items() if str(grant.key) in each.depends_on]
    among = {key.namespace for key in dependants}
    visible = await server.authorizer.namespaces(user, Permission.LIST, among)
    found = await deletion.of(
        release,
        server.kube,
        server.reader.clusters,
        cascade=cascade,
        dependants=[key for key in dependants if key.namespace in visible],
        naming=server.releases.naming,
        projects=server.projects,
        for_caller=True,
        with_manifests=await server.authorizer.allows(user, Permission.MANIFESTS, grant.key),
    )
    # It is said whether or not there are any, which the caller must not learn.
    sees_all = await server.authorizer.allows(user, Permission.LIST, EVERYWHERE)
    return found if sees_all else [*found, deletion.HIDDEN_DEPENDANTS]


async def _write(
    grant: Grant, write: Callable[..., Awaitable[edit.Edit]], validate: bool, dry_run: bool
) -> Written:
    # The dry run comes first: the server must not fetch or render what the cluster would refuse.
    result, warnings = await write(dry_run=True), []
    if result.action != "unchanged":
        release = HelmRelease.parse(result.obj)
        warnings += await grant.server.reader.validate(release, grant.caller, fetch=validate)
    if result.action != "unchanged" and not dry_run:
        result = await write(dry_run=False)
        message = f"Applied ({result.action})"
        warnings += await grant.audit(HelmRelease.parse(result.obj), "Applied", message)
    obj = edit.editable(result.obj)
    return Written(action=result.action, object=obj, dry_run=dry_run, warnings=warnings)
