"""The routes that list and watch releases."""

import asyncio
from collections.abc import AsyncGenerator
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
    ReleaseChanges,
    ReleaseList,
    ReleaseSnapshot,
    ReleaseVersions,
)

router = APIRouter(prefix="/releases", tags=["releases"])

_BATCH_SECONDS = 0.2
"""Changes within this time are sent as one event."""


@dataclass(frozen=True)
class _Filter:
    project: str
    namespace: str
    labels: Selector
    statuses: frozenset[str]

    def matches(self, release: Release) -> bool:
        return (
            self.namespace in ("", release.namespace)
            and self.project in ("", *release.projects)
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
    keys = sorted(key for key in found if not after or key > tuple(after.split("/")))
    page = [found[key] for key in keys[:limit]]
    hidden = await visibility.hidden_namespaces(server.authorizer, caller.user, page)
    return ReleaseList(
        items=[visibility.as_seen(each, hidden) for each in page],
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
    keys = listed.keys() & await _visible(server, user, Permission.GET, wanted)
    rows = await server.reader.outdated(keys, scope, caller) if keys else []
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
    user, following = caller.user, visibility.Following[Release](server, or_list)

    async def confirm() -> None:
        nonlocal user
        user = (await server.authenticator.caller(caller.token)).user
        if wanted.namespace:
            await following.require(user, Key(wanted.namespace, name))

    async def events() -> AsyncGenerator[sse.StreamEvent]:
        sent: dict[Key, Release] = {}
        unwatched, was_hidden = None, set[str]()
        while True:
            changed = server.releases.changed
            now = await following.select(user, _matching(server, wanted, name))
            hidden = await visibility.hidden_namespaces(server.authorizer, user, now.values())
            is_whole = unwatched != following.unwatched
            rights_differ = was_hidden != hidden
            items = [
                visibility.as_seen(now[key], hidden)
                for key in sorted(now)
                if is_whole
                or sent.get(key) is not now[key]
                or (rights_differ and (now[key].depends_on or visibility.is_unmet(now[key])))
            ]
            removed = sorted(str(key) for key in sent if key not in now)
            if is_whole:
                yield "snapshot", ReleaseSnapshot(items=items, unwatched=following.unwatched)
            elif items or removed:
                yield "change", ReleaseChanges(items=items, removed=removed)
            sent, unwatched, was_hidden = now, following.unwatched, hidden
            await asyncio.sleep(_BATCH_SECONDS)
            await following.wait(changed)

    await confirm()
    return sse.EventStream(events(), server, user.name, confirm)


def _matching(server: Services, wanted: _Filter, name: str = "") -> dict[Key, Release]:
    return {
        key: release
        for key, release in server.releases.releases.items()
        if name in ("", key.name) and wanted.matches(release)
    }


async def _visible(
    server: Services, user: User, permission: Permission, wanted: _Filter
) -> dict[Key, Release]:
    """For a filter that names a namespace, the route has required the permission there."""
    found = _matching(server, wanted)
    if wanted.namespace:
        return found
    allowed = await server.authorizer.namespaces(user, permission, {k.namespace for k in found})
    return {key: release for key, release in found.items() if key.namespace in allowed}
