"""The routes that read one release: its status, object tree, history and events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic.alias_generators import to_camel

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read import events, history, listing, status
from helmrunner.operations.write import edit
from helmrunner.release import annotations, holds, requests
from helmrunner.release.rollout.runs import RUNS
from helmrunner.server import visibility
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import RELEASE, Grant, requires
from helmrunner.server.http import sse
from helmrunner.server.models.releases import Events, History, ReleaseDetail, Tree

router = APIRouter(prefix=RELEASE, tags=["releases"])

MayGet = Annotated[Grant, requires(Permission.GET)]
_ACTIONS = [each for each in Permission if each.subresource]
_ACTIONS += [Permission.UPDATE, Permission.DELETE]


@router.get("")
async def get_release(
    grant: MayGet,
    refresh: Annotated[
        bool, Query(description="Also fetch the source now, and compare with what it has.")
    ] = False,
) -> ReleaseDetail:
    server = grant.server
    obj = await listing.find_object(server.kube, grant.key)
    release = listing.parsed(obj)
    report = await _inspect(grant, release)
    if refresh:
        diff = await server.reader.diff(release, grant.caller)
        otherwise = "Unknown" if diff.errors else report.summary.sync
        refreshed = replace(report.summary, sync="OutOfSync" if diff.out_of_sync else otherwise)
        if diff.out_of_sync and refreshed.status == "Ready":
            cause = "the cluster differs from what the source has now"
            refreshed = replace(refreshed, status="OutOfSync", cause=cause)
        notes = (*report.notes, *(f"cannot refresh: {error}" for error in diff.errors))
        report = replace(report, summary=refreshed, notes=notes)
    reviews = (server.authorizer.allows(grant.caller.user, each, grant.key) for each in _ACTIONS)
    allowed = await asyncio.gather(*reviews)
    newest = None
    with contextlib.suppress(ValueError):  # The report has a note on it.
        newest = requests.request_of(release)
    entry = await server.releases.entry(obj, report.summary)
    # A condition may be about an earlier spec, which the summary leaves out.
    unmet = [e.message for e in report.conditions if e.reason in visibility.UNMET_REASONS]
    user = grant.caller.user
    hidden = await visibility.hidden_namespaces(server.authorizer, user, [entry], *unmet)
    summary = visibility.as_seen(entry, hidden)
    for each in unmet:
        report = _reworded(report, each, visibility.reworded(each, entry.namespace, hidden))
    return ReleaseDetail(
        **vars(report) | {"summary": summary, "request": newest},
        change=requests.seen_change(release) if holds.needs_approval(release) else "",
        in_rollout=annotations.is_follower(release) or RUNS in release.metadata.annotations,
        object=edit.editable(obj),
        permissions={to_camel(p.name.lower()): a for p, a in zip(_ACTIONS, allowed, strict=True)},
    )


def _reworded(report: status.StatusReport, old: str, new: str) -> status.StatusReport:
    if old == new:
        return report
    conditions = (e.replace(message=new) if e.message == old else e for e in report.conditions)
    causes = (new if each == old else each for each in report.causes)
    return replace(report, conditions=tuple(conditions), causes=tuple(causes))


@router.get("/tree")
async def get_tree(grant: MayGet) -> Tree:
    report = await _inspect(grant, await grant.release())
    return Tree(objects=report.objects, notes=report.notes)


@router.get("/history")
async def get_history(grant: MayGet) -> History:
    async with grant.open_view() as view:
        items = await asyncio.to_thread(history.revisions, view)
        return History(items=items, notes=view.notes)


async def _object_filter(
    kind: str = "",
    object_namespace: Annotated[str, Query(alias="objectNamespace")] = "",
    object_name: Annotated[str, Query(alias="objectName")] = "",
) -> events.ObjectFilter:
    return events.ObjectFilter(kind, object_namespace, object_name)


About = Annotated[events.ObjectFilter, Depends(_object_filter)]


@router.get("/events")
async def get_events(grant: MayGet, about: About) -> Events:
    """The events of the release, its sources, its objects and their Pods, or of one of these."""
    async with grant.open_view() as view:
        batch = await events.recent(view, about)
    return Events(items=batch.events, notes=batch.notes)


@router.get("/events/watch", **sse.route_options("`events`: the recent ones, then new ones."))
async def watch_events(grant: MayGet, about: About) -> sse.EventStream:
    async def batches() -> AsyncGenerator[sse.StreamEvent]:
        async with (
            grant.open_view() as view,
            contextlib.aclosing(events.follow(view, about)) as followed,
        ):
            async for batch in followed:
                yield "events", Events(items=batch.events, notes=batch.notes)

    return sse.EventStream.under(grant, batches())


async def _inspect(grant: Grant, release: HelmRelease) -> status.StatusReport:
    async with grant.server.reader.open_view(release) as view:
        return await status.inspect(view)
