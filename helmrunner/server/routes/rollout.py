"""The routes that list and watch staged rollouts."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.operations.read.rollout import rollouts
from helmrunner.operations.read.rollout.cluster import leaders_namespaces
from helmrunner.operations.read.rollout.graph import Visible
from helmrunner.operations.read.rollout.report import Rollout
from helmrunner.server import visibility
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import EVERYWHERE, Permission
from helmrunner.server.context import Authenticated, Server, Services
from helmrunner.server.http import sse
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models import Body
from helmrunner.server.models.releases import Release
from helmrunner.server.release_cache import Group
from helmrunner.server.routes.listing import OrList

router = APIRouter(prefix="/rollouts", tags=["rollouts"])

_BATCH_SECONDS = 0.5
"""Changes within this time are sent as one event."""


class Rollouts(Body):
    items: list[Rollout]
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
    groups = _groups(server)
    present = {key.namespace for key in groups}
    allowed = await server.authorizer.namespaces(caller.user, Permission.LIST, present)
    allowed.add(wanted.namespace)
    found = [group for key, group in groups.items() if key.namespace in allowed]
    visible = await _visible(server, caller.user, found, [Permission.LIST], wanted.namespace)
    return Rollouts(items=await _in_turn(server, caller.user, visible, wanted))


@router.get("/watch", **sse.route_options("A `snapshot` at first, and after each change."))
async def watch_rollouts(
    server: Server, caller: Authenticated, wanted: Wanted, or_list: OrList = False
) -> sse.EventStream:
    user, following = caller.user, visibility.Following[Group](server, or_list)
    permissions = [Permission.WATCH, *[Permission.LIST] * or_list]

    async def confirm() -> None:
        nonlocal user
        user = (await server.authenticator.caller(caller.token)).user
        if wanted.namespace:
            await following.require(user, Key(wanted.namespace, ""))

    async def events() -> AsyncGenerator[sse.StreamEvent]:
        seen, sent = None, None
        while True:
            changed = server.releases.changed
            found = await following.select(user, _groups(server))
            visible = await _visible(server, user, found.values(), permissions, wanted.namespace)
            if visible != seen:
                seen, now = visible, await _in_turn(server, user, visible, wanted)
                if now != sent:
                    yield "snapshot", Rollouts(items=(sent := now))
            await asyncio.sleep(_BATCH_SECONDS)
            await following.wait(changed)

    await confirm()
    return sse.EventStream(events(), server, user.name, confirm)


def _groups(server: Services) -> dict[Key, Group]:
    return {each.key: each for each in server.releases.groups.values() if each.participants}


async def _in_turn(
    server: Services, user: User, visible: Visible, wanted: rollouts.Wanted
) -> list[Rollout]:
    async with server.rollouts.take(user.name):
        return await asyncio.to_thread(rollouts.of, visible, wanted)


async def _visible(
    server: Services,
    user: User,
    groups: Collection[Group],
    permissions: Sequence[Permission],
    granted: str,
) -> Visible:
    """The user has one of the permissions for each of `groups`, and in the namespace `granted`."""
    authorizer, restricted = server.authorizer, server.settings.no_cross_namespace_refs
    sees_all = any([await authorizer.allows(user, each, EVERYWHERE) for each in permissions])
    await server.turns.wait()
    found = [e for group in sorted(groups, key=lambda g: g.key) for e in group.participants]
    if sees_all:
        return Visible(found, None, restricted)
    namespaces = {each.key.namespace for each in groups} | {granted} - {""}
    leading = leaders_namespaces(found)
    # A leader's namespace may have no release, and the leader is then missing, not hidden.
    for each in permissions:
        namespaces |= await authorizer.namespaces(user, each, leading - namespaces)
    blocked = {
        each.key: each.summary
        for each in found
        if isinstance(each.summary, Release) and visibility.is_unmet(each.summary)
    }
    hidden = await visibility.hidden_namespaces(authorizer, user, blocked.values())
    seen = [
        replace(each, summary=visibility.as_seen(blocked[each.key], hidden))
        if each.key in blocked
        else each
        for each in found
    ]
    return Visible(seen, namespaces, restricted)
