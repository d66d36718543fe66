"""The routes that list and watch releases."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.operations.read import listing
from helmrunner.server import visibility
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import Authenticated, Server, Services
from helmrunner.server.http import sse
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.releases import (
    Outdated,
    Release,
    ReleaseList,
    ReleaseVersions,
)
from helmrunner.server.release_cache import Group
from helmrunner.server.release_feed import ReleaseFeed

router = APIRouter(prefix="/releases", tags=["releases"])

_BATCH_SECONDS = 0.2
"""Changes within this time are sent as one event."""


@dataclass(frozen=True)
class _Filter:
    project: str
    namespace: str
    labels: Selector
    statuses: frozenset[str]

    def among(self, group: Group, name: str = "") -> Mapping[Key, Release]:
        if self.namespace not in ("", group.key.namespace):
            return {}
        if not (name or self.project or self.labels.text or self.statuses):
            return group.releases
        named = ((key, each) for key, each in group.releases.items() if name in ("", key.name))
        return {key: each for key, each in named if self._matches(each)}

    def _matches(self, release: Release) -> bool:
        return (
            self.project in ("", *release.projects)
            and self.labels.matches(release.labels)
            and (not self.statuses or not self.statuses.isdisjoint(release.filters))
        )


async def _filter(
    server: Server,
    project: str = "",
    namespace: Annotated[str, Query(max_length=63)] = "",
    labels: Annotated[str, Query(alias="labelSelector", max_length=1000)] = "",
    status: Annotated[
        list[str] | None, Query(description="Any of these, as for `helmrunner get --status`.")
    ] = None,
) -> _Filter:
    if project:
        await server.projects.every()  # Fail if projects are unreadable, rather than list nothing.
    try:
        statuses = listing.read_filters([word for word in status or () if word])
        return _Filter(project, namespace, Selector(labels), statuses)
    except (ValueError, listing.LookupFailed) as error:
        raise HttpError(422, str(error)) from None


Filter = Annotated[_Filter, Depends(_filter)]
OrList = Annotated[
    bool,
    Query(
        alias="orList",
        description="Also covers what the caller may list but not watch, at each recheck interval.",
    ),
]


@router.get("")
async def list_releases(
    server: Server,
    caller: Authenticated,
    wanted: Filter,
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
    after: Annotated[str, Query(alias="continue", pattern="^([^/]+/[^/]+)?$")] = "",
) -> ReleaseList:
    """The releases that the caller may list, sorted by namespace and name."""
    if wanted.namespace:
        await server.authorizer.require(caller.user, Permission.LIST, Key(wanted.namespace, ""))
    found = await _visible(server, caller.user, Permission.LIST, wanted)
    last = tuple(after.split("/"))
    keys = [key for key in found if not after or key > last]
    page = [found[key] for key in keys[:limit]]
    hidden = await visibility.hidden_namespaces(server.authorizer, caller.user, page)
    await server.turns.wait()
    return ReleaseList(
        items=[visibility.as_seen(each, hidden) for each in page] if hidden else page,
        total=len(found),
        continue_=str(keys[limit - 1]) if len(keys) > limit else "",
    )


@router.get("/outdated")
async def check_versions(server: Server, caller: Authenticated, wanted: Filter) -> Outdated:
    """Asks the sources now, for the releases that the caller may list and get."""
    user, scope = caller.user, wanted.namespace
    for permission in (Permission.LIST, Permission.GET) if scope else ():
        await server.authorizer.require(user, permission, Key(scope, ""))
    # `list` is not enough, because on other routes it takes `get` to have a source asked.
    listed = await _visible(server, user, Permission.LIST, wanted)
    gettable = await _visible(server, user, Permission.GET, wanted)
    found = {key: each for key, each in listed.items() if key in gettable}
    rows = await server.reader.outdated(found, scope, caller) if found else []
    return Outdated(items=[ReleaseVersions(**vars(row)) for row in rows])


@router.get("/watch", **sse.route_options("`snapshot`, then `change` events."))
async def watch_releases(
    server: Server,
    caller: Authenticated,
    wanted: Filter,
    name: Annotated[str, Query(max_length=253, description="Needs `namespace`.")] = "",
    or_list: OrList = False,
) -> sse.EventStream:
    if name and not wanted.namespace:
        raise HttpError(422, "name needs namespace")
    user = caller.user
    feed = ReleaseFeed(server, lambda group: wanted.among(group, name), or_list=or_list)

    async def confirm() -> None:
        nonlocal user
        user = (await server.authenticator.caller(caller.token)).user
        if wanted.namespace:
            await feed.following.require(user, Key(wanted.namespace, name))

    async def events() -> AsyncGenerator[sse.StreamEvent]:
        while True:
            changed = server.releases.changed
            if event := await feed.next_event(user):
                yield event
            await asyncio.sleep(_BATCH_SECONDS)
            await feed.following.wait(changed)

    await confirm()
    return sse.EventStream(events(), server, user.name, confirm)


async def _visible(
    server: Services, user: User, permission: Permission, wanted: _Filter
) -> dict[Key, Release]:
    """Sorted. For a filter that names a namespace, the route has required the permission there."""
    await server.turns.wait()
    groups = server.releases.groups.items()
    found = {namespace: own for namespace, group in groups if (own := wanted.among(group))}
    allowed = set(found)
    if not wanted.namespace:
        allowed = await server.authorizer.namespaces(user, permission, allowed)
        await server.turns.wait()
    return {key: each for namespace in sorted(allowed) for key, each in found[namespace].items()}
