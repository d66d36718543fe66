"""The routes that list and watch staged rollouts."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.operations.read.rollout import rollouts
from helmrunner.operations.read.rollout.cluster import leaders_namespaces
from helmrunner.operations.read.rollout.graph import Visible
from helmrunner.operations.read.rollout.report import Rollout
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import EVERYWHERE, Permission
from helmrunner.server.context import Authenticated, Server, Services
from helmrunner.server.http import sse
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models import Body

router = APIRouter(prefix="/rollouts", tags=["rollouts"])

_BATCH_SECONDS = 0.5
"""Changes within this time are sent as one event."""


class Rollouts(Body):
    items: Sequence[Rollout]
    """Those that are stopped come first."""


async def _wanted(
    namespace: Annotated[str, Query(max_length=63)] = "",
    labels: Annotated[str, Query(alias="labelSelector", max_length=1000)] = "",
    name: Annotated[str, Query(max_length=253, description="Of a release or a chart.")] = "",
) -> rollouts.Wanted:
    try:
        return rollouts.Wanted(namespace, Selector(labels), name)
    except ValueError as error:
        raise HttpError(422, str(error)) from None


Wanted = Annotated[rollouts.Wanted, Depends(_wanted)]


@router.get("")
async def list_rollouts(server: Server, caller: Authenticated, wanted: Wanted) -> Rollouts:
    """The rollouts of the matching releases, made of the releases that the caller may list."""
    if wanted.namespace:
        await server.authorizer.require(caller.user, Permission.LIST, Key(wanted.namespace, ""))
    visible = await _visible(server, caller.user, Permission.LIST, wanted.namespace)
    return Rollouts(items=await _in_turn(server, caller.user, visible, wanted))


@router.get("/watch", **sse.route_options("A `snapshot` at first, and after each change."))
async def watch_rollouts(server: Server, caller: Authenticated, wanted: Wanted) -> sse.EventStream:
    user = caller.user

    async def confirm() -> None:
        nonlocal user
        user = (await server.authenticator.caller(caller.token)).user
        if wanted.namespace:
            await server.authorizer.require(user, Permission.WATCH, Key(wanted.namespace, ""))

    async def events() -> AsyncGenerator[sse.StreamEvent]:
        seen, sent = None, None
        while True:
            changed = server.releases.changed
            visible = await _visible(server, user, Permission.WATCH, wanted.namespace)
            if visible != seen:
                seen, now = visible, await _in_turn(server, user, visible, wanted)
                if now != sent:
                    yield "snapshot", Rollouts(items=(sent := now))
            await asyncio.sleep(_BATCH_SECONDS)
            with contextlib.suppress(TimeoutError):  # Permissions can change without an event.
                await asyncio.wait_for(changed.wait(), server.settings.recheck_seconds)

    await confirm()
    return sse.EventStream(events(), server, user.name, confirm)


async def _in_turn(
    server: Services, user: User, visible: Visible, wanted: rollouts.Wanted
) -> list[Rollout]:
    async with server.rollouts.take(user.name):
        return await asyncio.to_thread(rollouts.of, visible, wanted)


async def _visible(server: Services, user: User, permission: Permission, granted: str) -> Visible:
    """The route has required the permission in the namespace `granted`, if there is one."""
    found, restricted = list(server.releases.participants), server.settings.no_cross_namespace_refs
    if await server.authorizer.allows(user, permission, EVERYWHERE):
        return Visible(found, None, restricted)

    async def allowed(namespaces: set[str]) -> set[str]:
        return await server.authorizer.namespaces(user, permission, namespaces)

    namespaces = await allowed({each.key.namespace for each in found}) | {granted} - {""}
    found = [each for each in found if each.key.namespace in namespaces]
    # A leader's namespace may have no release, and the leader is then missing, not hidden.
    namespaces |= await allowed(leaders_namespaces(found) - namespaces)
    return Visible(found, namespaces, restricted)
