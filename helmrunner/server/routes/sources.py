"""The routes that list sources, and have one fetched."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from helmrunner.api.resources import Key, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.operations.read.sources import rows, usage
from helmrunner.operations.read.sources.rows import Row
from helmrunner.operations.read.sources.usage import Usage, Use
from helmrunner.operations.write import fetch_source
from helmrunner.server import source_access
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import NAME, Authenticated, Server, Services
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.sources import Fetch, Source, SourceList
from helmrunner.server.source_access import Access, Restrictions

router = APIRouter(prefix="/sources", tags=["sources"])

_audit_log = logging.getLogger("helmrunner.server.audit")
_NAMES = 10
"""The length of each list in a source's row."""
_FETCH_SECONDS = 50
"""Less than the minute after which common proxies end a request."""
_REVIEWS_BY_NAME = 50
"""For how many releases a right by `resourceNames` is looked for."""
_KINDS = ", ".join(SOURCE_KINDS)


@dataclass(frozen=True)
class _Filter:
    namespace: str
    source: ObjectRef | None
    failing: bool
    words: Sequence[str]

    def candidates(self, among: Usage) -> list[ObjectRef]:
        """The sources that may match, so that no rights are checked for the others."""
        return [ref for ref in among.sources if self._may_match(among, ref)]

    def matches(self, row: Row, uses: Sequence[Use]) -> bool:
        if self.failing and not row.needs_attention:
            return False
        if not self.words:
            return True
        own = (f"{row.kind}/{row.namespace}/{row.name}", row.state, row.revision, row.url)
        messages = (row.message, *(each.message for each in row.chart_failures))
        names = (str(use.key) for use in uses)
        text = " ".join((*own, *messages, *names, "failing" * row.needs_attention)).lower()
        return all(word in text for word in self.words)

    def _may_match(self, among: Usage, ref: ObjectRef) -> bool:
        source, uses = among.sources[ref], among.uses.get(ref, ())
        if self.source not in (None, ref):
            return False
        is_elsewhere = self.namespace not in ("", ref.key.namespace)
        if is_elsewhere and not any(use.release.namespace == self.namespace for use in uses):
            return False
        if not self.failing or source.is_broken or source.state == "Suspended":
            return True
        return any(use.chart and use.chart.is_broken for use in uses)


async def _filter(
    namespace: Annotated[
        str, Query(max_length=63, description="Its sources, and those that its releases use.")
    ] = "",
    source: Annotated[str, Query(max_length=400, description="As `Kind/namespace/name`.")] = "",
    failing: bool = False,
    search: Annotated[
        str, Query(max_length=200, description="Words in a source or in its releases' names.")
    ] = "",
) -> _Filter:
    ref = usage.parse_ref(source)
    if source and ref is None:
        raise HttpError(422, f"source must be Kind/namespace/name, with a kind among {_KINDS}")
    return _Filter(namespace, ref, failing, search.lower().split())


@router.get("")
async def list_sources(
    server: Server,
    caller: Authenticated,
    wanted: Annotated[_Filter, Depends(_filter)],
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
    after: Annotated[str, Query(alias="continue", pattern="^[0-9]{0,9}$")] = "",
) -> SourceList:
    """The sources that the caller may list, and those of the releases that they may get."""
    every = await server.sources.usage(server.releases)
    user, in_thread = caller.user, server.sources.in_thread
    candidates = await in_thread(user.name, lambda: wanted.candidates(every))
    access = await Access.of(server, user, every, candidates)

    def matching() -> list[Row]:
        visible = access.visible()
        found = rows.of(visible, wanted.candidates(visible), names=_NAMES)
        shown = (row if access.may_list(row.ref) else _limited(row) for row in found)
        return [row for row in shown if wanted.matches(row, visible.uses[row.ref])]

    found, start = await in_thread(user.name, matching), int(after or 0)
    page = found[start : start + limit]
    fetchable = await _fetchable(server, user, every, [row.ref for row in page])
    await server.turns.wait()
    return SourceList(
        items=[
            Source(
                **vars(row), limited=not access.may_list(row.ref), may_fetch=row.ref in fetchable
            )
            for row in page
        ],
        total=len(found),
        failing=sum(row.needs_attention for row in found),
        continue_=str(start + limit) if len(found) > start + limit else "",
        notes=server.sources.notes,
    )


@router.post("/{kind}/{namespace}/{name}/fetch")
async def fetch_now(
    server: Server,
    caller: Authenticated,
    kind: Annotated[str, Path(description=f"One of {_KINDS}.")],
    namespace: Annotated[str, Path(pattern=NAME)],
    name: Annotated[str, Path(pattern=NAME)],
    seconds: Annotated[int, Query(alias="timeout", ge=1, le=600)] = _FETCH_SECONDS,
) -> Fetch:
    """Has the source fetched now, and answers with the outcome, also if that is a failure."""
    if kind not in SOURCE_KINDS:
        raise HttpError(422, f"kind must be one of {_KINDS}")
    ref, user = ObjectRef(kind, Key(namespace, name)), caller.user
    async with server.sources.fetches.take(user.name):
        may_read = await _authorize_fetch(server, user, ref)

        def log() -> None:
            fields = {"kind": kind, **ref.key._asdict(), "reason": fetch_source.REASON}
            extra = {"fields": fields | {"user": user.name}}
            _audit_log.info("%s by %s", fetch_source.AUDIT_MESSAGE, user.name, extra=extra)

        result = await fetch_source.fetch(
            server.kube, ref, seconds=seconds, by=user.name, submitted=log
        )
    if not may_read:
        hidden = result.message if result.outcome == "TimedOut" else "you may not see the details"
        result = replace(result, message=hidden, revision="", previous_revision="")
    return Fetch(**vars(result))


def _limited(row: Row) -> Row:
    """A release's page tells the state of its source, and its events the times, but not the URL."""
    return replace(row, url="")


async def _fetchable(
    server: Services, user: User, every: Usage, refs: Collection[ObjectRef]
) -> set[ObjectRef]:
    """Goes by rights on whole namespaces, as the list itself does."""
    places = await source_access.allowed_places(server, user, Permission.PATCH, refs)
    found = {ref for ref in refs if (ref.kind, ref.key.namespace) in places}
    rest = {ref: every.uses.get(ref, ()) for ref in refs if ref not in found}
    namespaces = {use.release.namespace for uses in rest.values() for use in uses}
    syncs = await server.authorizer.namespaces(user, Permission.SYNC, namespaces)
    permits = (await Restrictions.of(server, every, syncs)).permits  # No other namespace passes.
    return found | await server.sources.in_thread(
        user.name, lambda: {ref for ref, uses in rest.items() if any(map(permits, uses))}
    )


async def _authorize_fetch(server: Services, user: User, ref: ObjectRef) -> bool:
    """Raises 403, in the same words for a source that does not exist.

    Returns whether the caller may also read the source's status.
    """
    authorizer, resource = server.authorizer, SOURCE_KINDS[ref.kind].resource
    try:
        await authorizer.require(user, Permission.PATCH, ref.key, resource)
    except HttpError as refused:
        if refused.status_code != 403:
            raise
        message = f"{refused.detail}, nor {Permission.SYNC} on a release that may use it"
    else:
        return True
    every = await server.sources.usage(server.releases)
    if (release := await _syncable_release(server, user, every, ref)) is None:
        raise HttpError(403, message)
    await authorizer.require(user, Permission.SYNC, release)
    access = await Access.of(server, user, every, [ref])
    is_visible = ref in (await server.sources.in_thread(user.name, access.visible)).sources
    is_named = any(use.named == ref and use.key == release for use in every.uses[ref])
    return is_visible or (is_named and await authorizer.allows(user, Permission.GET, release))


async def _syncable_release(
    server: Services, user: User, every: Usage, ref: ObjectRef
) -> Key | None:
    uses = every.uses.get(ref, [])
    namespaces = {use.release.namespace for use in uses}
    restrictions = await Restrictions.of(server, every, namespaces)
    keys = await server.sources.in_thread(
        user.name, lambda: [use.key for use in uses if restrictions.permits(use)]
    )
    syncs = await server.authorizer.namespaces(user, Permission.SYNC, {k.namespace for k in keys})
    if found := next((key for key in keys if key.namespace in syncs), None):
        return found
    for key in keys[:_REVIEWS_BY_NAME]:
        if await server.authorizer.allows(user, Permission.SYNC, key):
            return key
    return None
