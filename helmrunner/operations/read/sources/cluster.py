"""Reads sources and their releases with a user's own rights, and notes what those hide."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from helmrunner.api.resources import (
    HELM_CHART,
    HELM_RELEASE,
    NAMESPACE,
    Key,
    Object,
    ObjectRef,
    Resource,
)
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.operations.read import listing, sources
from helmrunner.operations.read.sources import rows, states, usage
from helmrunner.operations.read.sources.rows import Row
from helmrunner.operations.read.sources.states import SourceState

_EVERYWHERE = ""
_CONCURRENCY = 8
_NAMED_NAMESPACES = 3


@dataclass(frozen=True)
class Overview:
    rows: list[Row]
    notes: list[str]
    is_complete: bool
    """False if a source may fail without a row that says so."""


async def overview(
    kube: KubeClient, namespace: str, *, home: str, also: Collection[ObjectRef] = ()
) -> Overview:
    """The sources in `namespace`, and those that its releases use. An empty one means all.

    `home` is where to look if the user may list neither the whole cluster nor its namespaces.
    Each of `also` that can be read has a row too, wherever it is.
    """
    reader = _Reader(kube, namespace, home)
    # Releases of every namespace are read, since any of them may use a source of this one.
    objects = await reader.objects(HELM_RELEASE.kind, [_EVERYWHERE])
    releases = [listing.summary_of(each) for each in objects]
    own = (each for each in releases if namespace in (_EVERYWHERE, each.namespace))
    named = {ref for each in own if (ref := usage.parse_ref(each.source))}
    known: dict[ObjectRef, SourceState] = {}
    for kind in SOURCE_KINDS:
        # A generated HelmChart is in the namespace of its source.
        elsewhere = {ref.key.namespace for ref in named if kind in (ref.kind, HELM_CHART.kind)}
        for obj in await reader.objects(kind, [namespace, *sorted(elsewhere)]):
            known[ObjectRef(kind, Key.of(obj))] = states.of_object(kind, obj)
    guessed = {*also} - known.keys()
    await reader.add_each({*named, *also}, known)

    found = usage.of(known, releases, reader.absent)
    used = {each.ref for ref in named for each in usage.chain(ref, found.sources.__getitem__)}
    asked = {ref for ref in also if ref in known and known[ref].state not in ("Missing", "Unknown")}
    found = usage.with_generated(found, [known[ref] for ref in asked if known[ref].is_generated])
    own_refs = {ref for ref in found.sources if namespace in ("", ref.key.namespace)}
    # A source that is absent or hidden has a row only if a release names it.
    refs = (own_refs - (guessed - found.uses.keys())) | used | asked
    shown = rows.of(found, refs)
    is_complete = not reader.hides_sources and all(each.state != "Unknown" for each in shown)
    return Overview(shown, reader.notes(), is_complete)


@dataclass
class _Reader:
    kube: KubeClient
    namespace: str
    home: str
    _listed: set[tuple[str, str]] = field(default_factory=set)
    _forbidden: dict[str, list[str]] = field(default_factory=dict)
    """For each kind, the namespaces in which it may not be listed."""
    _unserved: set[str] = field(default_factory=set)
    _namespaces: list[str] | None = None
    _discovery: Discovery = field(default_factory=Discovery)
    _limit: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CONCURRENCY))

    @property
    def hides_sources(self) -> bool:
        hidden = self._forbidden.items()
        return any(kind != HELM_RELEASE.kind or self.namespace in where for kind, where in hidden)

    async def objects(self, kind: str, namespaces: Collection[str]) -> list[Object]:
        if _EVERYWHERE in namespaces:
            found = await self._list(kind, _EVERYWHERE)
            if _EVERYWHERE not in self._forbidden.get(kind, ()):
                return found
            namespaces = [*await self._fallback(), *filter(None, namespaces)]
        lists = await asyncio.gather(
            *(self._list(kind, each) for each in dict.fromkeys(namespaces))
        )
        return [obj for each in lists for obj in each]

    async def add_each(
        self, refs: Iterable[ObjectRef], known: dict[ObjectRef, SourceState]
    ) -> None:
        """Reads what no list has covered, since `get` may be allowed where `list` is not."""
        waiting, seen = list(refs), set[ObjectRef]()
        while waiting:
            if (ref := waiting.pop()) in seen:
                continue
            seen.add(ref)
            if ref not in known and not self._covers(ref):
                known[ref] = await sources.read(self.kube, ref)
            waiting += known[ref].inputs if ref in known else ()

    def absent(self, ref: ObjectRef) -> SourceState:
        if ref.kind in self._unserved:
            return states.unserved(ref)
        return states.missing(ref) if self._covers(ref) else states.unknown(ref)

    def notes(self) -> list[str]:
        kinds_by_place: dict[str, list[str]] = {}
        for kind, namespaces in self._forbidden.items():
            kinds_by_place.setdefault(self._place(kind, namespaces), []).append(kind)
        return [f"you may not list {', '.join(k)} {place}" for place, k in kinds_by_place.items()]

    def _place(self, kind: str, forbidden: list[str]) -> str:
        if _EVERYWHERE not in forbidden:
            return f"in {_some(forbidden)}"
        listed = [namespace for each, namespace in self._listed if each == kind]
        return f"in all namespaces{f', so this covers only {_some(listed)}' if listed else ''}"

    def _covers(self, ref: ObjectRef) -> bool:
        places = {(ref.kind, _EVERYWHERE), (ref.kind, ref.key.namespace)}
        return ref.kind in self._unserved or not places.isdisjoint(self._listed)

    async def _list(self, kind: str, namespace: str) -> list[Object]:
        resource = HELM_RELEASE if kind == HELM_RELEASE.kind else SOURCE_KINDS[kind].resource
        try:
            async with self._limit:
                found = await self.kube.list(resource, namespace)
        except (errors.NotFound, errors.Forbidden) as error:
            if isinstance(error, errors.Forbidden) and await self._is_served(resource):
                self._forbidden.setdefault(kind, []).append(namespace)
            elif resource == HELM_RELEASE:
                raise listing.missing_crd() from None
            else:
                self._unserved.add(kind)
            return []
        self._listed.add((kind, namespace))
        return found

    async def _is_served(self, resource: Resource) -> bool:
        """Asks discovery, since the server forbids a list before it looks for the kind."""
        with contextlib.suppress(errors.UnknownKind):
            return bool(
                await self._discovery.resource(self.kube, resource.api_version, resource.kind)
            )
        return False

    async def _fallback(self) -> list[str]:
        if self._namespaces is None:
            self._namespaces = [self.namespace or self.home]
            with contextlib.suppress(errors.Forbidden):
                found = await self.kube.list(NAMESPACE, metadata_only=True)
                self._namespaces = [Key.of(each).name for each in found]
        return self._namespaces


def _some(namespaces: Collection[str]) -> str:
    first = ", ".join(f"'{each}'" for each in sorted(namespaces)[:_NAMED_NAMESPACES])
    more = len(namespaces) - _NAMED_NAMESPACES
    return f"namespace{'s' * (len(namespaces) > 1)} {first}{f' and {more} more' * (more > 0)}"
