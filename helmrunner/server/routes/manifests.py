"""A release's manifests and diffs, stored or rendered. Secret values are masked."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query

from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from helmrunner.operations.preview import requests, run
from helmrunner.operations.read import history
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import RELEASE, Grant, requires
from helmrunner.server.models.diffs import Diff, Manifests

router = APIRouter(prefix=RELEASE, tags=["manifests"])

MayRead = Annotated[Grant, requires(Permission.MANIFESTS)]
SourceRevision = Annotated[
    str,
    Query(max_length=500, description="A chart version, OCI tag, or Git branch, tag or commit."),
]


@router.get("/manifests")
async def get_manifests(
    grant: MayRead,
    revision: Annotated[int | None, Query(ge=1, description="Default: the newest.")] = None,
    hooks: bool = False,
) -> Manifests:
    """The manifests that Helm stored for a revision."""
    async with grant.open_view() as view:
        objects = await history.manifests(view, revision, hooks=hooks)
        return await _manifests(objects, view.revision(revision).version, view.notes)


@router.get("/history/diff")
async def diff_revisions(
    grant: MayRead,
    before: Annotated[int, Query(alias="from", ge=1)],
    after: Annotated[int, Query(alias="to", ge=1)],
) -> Diff:
    """How two Helm revisions differ, hooks included."""
    async with grant.open_view() as view:
        return Diff.of(await requests.between(view, before, after))


@router.get("/render")
async def render_release(
    grant: MayRead, revision: SourceRevision = "", hooks: bool = False, crds: bool = False
) -> Manifests:
    """What the next install or upgrade would release."""
    if revision:
        await grant.require(Permission.REVISION)
    found = await grant.server.reader.render(await grant.release(), grant.caller, revision)
    return await _manifests(run.Rendering.of(grant.key, found, hooks=hooks, crds=crds).objects)


@router.get("/diff")
async def diff_release(grant: MayRead, revision: SourceRevision = "") -> Diff:
    """What would change in the cluster."""
    if revision:
        await grant.require(Permission.REVISION)
    return Diff.of(await grant.server.reader.diff(await grant.release(), grant.caller, revision))


async def _manifests(
    objects: Sequence[Object], revision: int | None = None, notes: Sequence[str] = ()
) -> Manifests:
    text = await asyncio.to_thread(lambda: "".join(f"---\n{yaml.dump(obj)}" for obj in objects))
    return Manifests(revision=revision, objects=objects, yaml=text, notes=notes)
