"""The events of a release, of its sources, and of its objects down to their Pods."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from dataclasses import dataclass

from helmrunner.api.resources import EVENT, HELM_RELEASE, SOURCE_GROUP, Object
from helmrunner.compare import owner_tree
from helmrunner.concurrency.fan_in import FanIn
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources import redaction

_BATCH_SECONDS = 0.5
_CREATED_POD = "Created pod: "
_HIDDEN_MESSAGE = "<withheld: it may quote a Secret that you cannot read>"

_Location = tuple[KubeClient, str]
"""A cluster, and a namespace in it."""


@dataclass(frozen=True, kw_only=True)
class Event:
    time: str
    type: str
    reason: str
    kind: str
    namespace: str
    name: str
    count: int
    message: str


@dataclass(frozen=True)
class EventBatch:
    events: list[Event]
    """Oldest first."""
    notes: list[str]


@dataclass(frozen=True)
class ObjectFilter:
    """Narrows the events to those of some objects. An empty field matches all."""

    kind: str = ""
    namespace: str = ""
    name: str = ""

    def matches(self, id_: ObjectId) -> bool:
        return (
            self.kind.lower() in ("", id_.kind.lower())
            and self.namespace in ("", id_.namespace)
            and self.name in ("", id_.name)
        )


async def recent(view: ReleaseView, about: ObjectFilter | None = None) -> EventBatch:
    return await _EventScope(view, about or ObjectFilter()).list_recent()


async def follow(
    view: ReleaseView, about: ObjectFilter | None = None
) -> AsyncGenerator[EventBatch]:
    """Yields the recent events, and then new and repeated ones until it is closed."""
    scope = _EventScope(view, about or ObjectFilter())
    yield await scope.list_recent()
    async with FanIn[tuple[_Location, Object]]() as watches:
        while True:
            for location in scope.locations - scope.forbidden:
                if location not in watches:
                    watches.add(location, _watch(location))
            if arrived := [each for each in await watches.take() if scope.is_new(each[1])]:
                await asyncio.sleep(_BATCH_SECONDS)
                scope.view = await scope.view.refreshed()
                await scope.refresh_objects()
                batch = await asyncio.to_thread(scope.select, arrived)
                if batch.events or batch.notes:
                    yield batch


async def _watch(location: _Location) -> AsyncIterator[tuple[_Location, Object]]:
    kube, namespace = location
    async for change, event in watch.follow(kube, EVENT, namespace):
        if change in ("ADDED", "MODIFIED"):
            yield location, event


class _EventScope:
    """The objects whose events are shown. None is dropped, since events can follow a deletion."""

    def __init__(self, view: ReleaseView, only: ObjectFilter) -> None:
        self.view = view
        self._only = only
        self.locations: set[_Location] = set()
        self.forbidden: set[_Location] = set()
        self._objects: set[tuple[KubeClient, ObjectId]] = set()
        self._secrets: set[str] = set()
        self._masker = view.masker
        self._seen: dict[str, str] = {}
        self._notes: dict[str, bool] = {}
        self._listed: list[tuple[_Location, Object]] = []

    async def list_recent(self) -> EventBatch:
        await self.refresh_objects()
        batch, only = await asyncio.to_thread(self.select, []), self._only
        if only.name and not any(only.matches(id_) for _, id_ in self._objects):
            what = f"{only.kind or 'object'} '{only.name}'"
            raise LookupFailed(f"'{self.view.release.key}' has no {what}")
        return batch

    async def refresh_objects(self) -> None:
        view, release = self.view, self.view.release
        own = [ObjectId(HELM_RELEASE.group, "", HELM_RELEASE.kind, *release.key)]
        for source in await view.sources():
            own.append(ObjectId(SOURCE_GROUP, "", source.kind, source.namespace, source.name))
        self._objects.update((view.kube, id_) for id_ in own)
        self._note(view.notes)
        self._secrets |= view.secret_values.strings
        self._masker = view.masker_with(self._secrets)
        if view.observed:
            try:
                tree = await owner_tree.build(view.observed, (await view.objects()).all)
            except errors.KubeError as error:
                self._note([f"cannot read the release's objects: {error}"])
            else:
                self._objects.update((view.observed.kube, id_) for id_ in tree.children)
                self._note(tree.notes)
        # The events of objects without a namespace are kept in `default`.
        for location in {(kube, id_.namespace or "default") for kube, id_ in self._objects}:
            if location not in self.locations:
                await self._list_events(location)

    def is_new(self, event: Object) -> bool:
        version: str = event["metadata"]["resourceVersion"]
        return self._seen.get(event["metadata"]["uid"]) != version

    def select(self, arrived: list[tuple[_Location, Object]]) -> EventBatch:
        arrived, self._listed = [*self._listed, *arrived], []
        for (kube, namespace), event in arrived:
            # Find deleted Pods, which the owner tree lacks, by their owners' "Created pod" events.
            about, message = _involved_object(event), event.get("message", "")
            # An event can name any object, so trust it only for one in its own namespace.
            is_owner = (kube, about) in self._objects and about.namespace == namespace
            if is_owner and message.startswith(_CREATED_POD):
                name = message.removeprefix(_CREATED_POD)
                self._objects.add((kube, ObjectId("", "", "Pod", about.namespace, name)))
        events = []
        for (kube, _), event in sorted(arrived, key=lambda each: _order(each[1])):
            about = _involved_object(event)
            if self.is_new(event) and (kube, about) in self._objects and self._only.matches(about):
                events.append(self._masked(event))
            self._seen[event["metadata"]["uid"]] = event["metadata"]["resourceVersion"]
        notes = [note for note, reported in self._notes.items() if not reported]
        self._notes = dict.fromkeys(self._notes, True)
        return EventBatch(events, notes)

    async def _list_events(self, location: _Location) -> None:
        kube, namespace = location
        self.locations.add(location)
        try:
            self._listed += [(location, event) for event in await kube.list(EVENT, namespace)]
        except errors.Forbidden:
            if location == (self.view.kube, self.view.release.key.namespace):
                raise
            self.forbidden.add(location)
            self._note([f"you may not list events in namespace '{namespace}'"])

    def _masked(self, event: Object) -> Event:
        about = _involved_object(event)
        # The controller masks its own messages, and sources never see values.
        is_safe = self.view.can_mask or about.group in (HELM_RELEASE.group, SOURCE_GROUP)
        message = event.get("message", "")
        if about.group == SOURCE_GROUP or event.get("reason") in redaction.RELAYING_REASONS:
            message = redaction.in_text(message)
        return Event(
            time=_time(event),
            type=event.get("type", "Normal"),
            reason=event.get("reason", ""),
            kind=about.kind,
            namespace=about.namespace,
            name=about.name,
            count=(event.get("series") or event).get("count") or 1,
            message=self._masker.message(message) if is_safe else _HIDDEN_MESSAGE,
        )

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._notes.setdefault(note, False)


def _involved_object(event: Object) -> ObjectId:
    about = event["involvedObject"]
    return ObjectId.of({**about, "metadata": about}).unversioned


def _time(event: Object) -> str:
    repeated = (event.get("series") or {}).get("lastObservedTime")
    time = repeated or event.get("lastTimestamp") or event.get("eventTime")
    return f"{(time or event['metadata']['creationTimestamp'])[:19]}Z"


def _order(event: Object) -> tuple[str, int, str]:
    # Timestamps have whole seconds, so the resourceVersion orders events within a second.
    version = event["metadata"]["resourceVersion"]
    return _time(event), len(version), version
