"""A release's effective values, and how those of two revisions differ. Secrets are masked."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query

from helmrunner.api.resources import CONFIG_MAP, SECRET
from helmrunner.kube import errors
from helmrunner.operations.read.values import DESIRED, Which
from helmrunner.operations.read.values.reader import ValuesReader
from helmrunner.server.context import RELEASE, Grant
from helmrunner.server.models.values import Values, ValuesDiff
from helmrunner.server.routes.manifests import MayRead

router = APIRouter(prefix=RELEASE, tags=["values"])

_WHICH = rf"^([1-9][0-9]{{0,8}}|{DESIRED})$"
_ABOUT = f"A Helm revision, or `{DESIRED}` for what the spec asks for now."
Under = Annotated[str, Query(max_length=1000, description="Only this value, or those below it.")]


@router.get("/values")
async def get_values(
    grant: MayRead,
    revision: Annotated[
        str | None, Query(pattern=_WHICH, description=f"{_ABOUT} Default: the newest.")
    ] = None,
    defaults: Annotated[bool, Query(description="Add the values left to the chart.")] = False,
    path: Under = "",
) -> Values:
    """The values that the templates see, each with its origin."""
    async with _open(grant) as reader:
        which = _which(revision) if revision else None
        found = await reader.listing(which, defaults=defaults, path=path)
    return await asyncio.to_thread(Values.model_validate, found, from_attributes=True)


@router.get("/values/diff")
async def diff_values(
    grant: MayRead,
    before: Annotated[str, Query(alias="from", pattern=_WHICH, description=_ABOUT)],
    after: Annotated[str, Query(alias="to", pattern=_WHICH, description=_ABOUT)],
    defaults: Annotated[bool, Query(description="Include changed defaults.")] = True,
    path: Under = "",
) -> ValuesDiff:
    """How the values of two revisions differ."""
    async with _open(grant) as reader:
        found = await reader.diff(_which(before), _which(after), defaults=defaults, path=path)
    return await asyncio.to_thread(ValuesDiff.model_validate, found, from_attributes=True)


def _which(text: str) -> Which:
    return DESIRED if text == DESIRED else int(text)


@contextlib.asynccontextmanager
async def _open(grant: Grant) -> AsyncIterator[ValuesReader]:
    async with grant.open_view() as view:
        read = (each for each, found in view.secret_values.objects.items() if found)
        withheld = {each for each in read if not await _may_get(grant, *each)}
        yield await ValuesReader.of(
            view, lambda: grant.server.reader.open_renderer(view.release, grant.caller), withheld
        )


async def _may_get(grant: Grant, kind: str, name: str) -> bool:
    resource = SECRET if kind == SECRET.kind else CONFIG_MAP
    try:
        await grant.caller.kube.find(resource, grant.key.namespace, name, metadata_only=True)
    except errors.Forbidden:
        return False
    return True
