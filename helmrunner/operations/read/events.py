"""The events of a release, of its sources, and of its objects down to their Pods."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from dataclasses import dataclass, replace

from helmrunner.api.resources import EVENT, HELM_RELEASE, SOURCE_GROUP, Object
from helmrunner.compare import owner_tree
from helmrunner.concurrency.fan_in import FanIn
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.listing import LookupFailed
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.release.objects.manifest import ObjectId

_PAUSE_SECONDS = 0.5
_CREATED_POD = "Created pod: "
_WITHHELD = "<withheld: it may quote a Secret that you cannot read>"

_Place = tuple[KubeClient, str]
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


async def recent(subject: ReleaseView, about: ObjectFilter | None = None) -> EventBatch:
    return await _Scope(subject, about or ObjectFilter()).everything()


async def follow(
    subject: ReleaseView, about: ObjectFilter | None = None
) -> AsyncGenerator[EventBatch]:
    """The recent events, then new and repeated ones, without end."""
    scope = _Scope(subject, about or ObjectFilter())
    yield await scope.everything()
    async with FanIn[tuple[_Place, Object]]() as feeds:
        while True:
            for place in scope.places - scope.refused:
                if place not in feeds:
                    feeds.add(place, _watched(place))
            if arrived := [each for each in await feeds.take() if scope.is_new(each[1])]:
                await asyncio.sleep(_PAUSE_SECONDS)
                scope.subject = await scope.subject.refreshed()
                await scope.widen()
                batch = await asyncio.to_thread(scope.select, arrived)
                if batch.events or batch.notes:
                    yield batch


async def _watched(place: _Place) -> AsyncIterator[tuple[_Place, Object]]:
    kube, namespace = place
    async for change, event in watch.follow(kube, EVENT, namespace):
        if change in ("ADDED", "MODIFIED"):
            yield place, event


class _Scope:
    """Whose events count. It only grows, since an object's last events come after it has gone."""

    def __init__(self, subject: ReleaseView, only: ObjectFilter) -> None:
        self.subject = subject
        self._only = only
        self.places: set[_Place] = set()
        self.refused: set[_Place] = set()
        self._members: set[tuple[KubeClient, ObjectId]] = set()
        self._secrets: set[str] = set()
        self._masker = subject.masker
        self._seen: dict[str, str] = {}
        self._notes: dict[str, bool] = {}
        self._listed: list[tuple[_Place, Object]] = []

    async def everything(self) -> EventBatch:
        await self.widen()
        batch, only = await asyncio.to_thread(self.select, []), self._only
        if only.name and not any(only.matches(id_) for _, id_ in self._members):
            what = f"{only.kind or 'object'} '{only.name}'"
            raise LookupFailed(f"'{self.subject.release.key}' has no {what}")
        return batch

    async def widen(self) -> None:
        subject, release = self.subject, self.subject.release
        own = [ObjectId(HELM_RELEASE.group, "", HELM_RELEASE.kind, *release.key)]
        for source in await subject.sources():
            own.append(ObjectId(SOURCE_GROUP, "", source.kind, source.namespace, source.name))
        self._members.update((subject.kube, id_) for id_ in own)
        self._note(subject.notes)
        self._secrets |= subject.secrecy.strings
        self._masker = subject.masker_with(self._secrets)
        if subject.observed:
            try:
                members = await subject.members()
                grown = await owner_tree.build(subject.observed, members.all)
            except errors.KubeError as error:
                self._note([f"cannot read the release's objects: {error}"])
            else:
                self._members.update((subject.observed.kube, id_) for id_ in grown.children)
                self._note(grown.notes)
        # The events of objects without a namespace are kept in `default`.
        for place in {(kube, id_.namespace or "default") for kube, id_ in self._members}:
            if place not in self.places:
                await self._enter(place)

    def is_new(self, event: Object) -> bool:
        version: str = event["metadata"]["resourceVersion"]
        return self._seen.get(event["metadata"]["uid"]) != version

    def select(self, arrived: list[tuple[_Place, Object]]) -> EventBatch:
        arrived, self._listed = [*self._listed, *arrived], []
        for (kube, namespace), event in arrived:
            # A Pod that is gone has no ownerReferences, but its owner has said that it made it.
            about, message = _about(event), event.get("message", "")
            # An event can name an object of any namespace, so it counts only for its own.
            is_owner = (kube, about) in self._members and about.namespace == namespace
            if is_owner and message.startswith(_CREATED_POD):
                name = message.removeprefix(_CREATED_POD)
                self._members.add((kube, ObjectId("", "", "Pod", about.namespace, name)))
        events = []
        for (kube, _), event in sorted(arrived, key=lambda each: _order(each[1])):
            about = _about(event)
            if self.is_new(event) and (kube, about) in self._members and self._only.matches(about):
                events.append(self._masked(event))
            self._seen[event["metadata"]["uid"]] = event["metadata"]["resourceVersion"]
        notes = [note for note, told in self._notes.items() if not told]
        self._notes = dict.fromkeys(self._notes, True)
        return EventBatch(events, notes)

    async def _enter(self, place: _Place) -> None:
        kube, namespace = place
        self.places.add(place)
        try:
            self._listed += [(place, event) for event in await kube.list(EVENT, namespace)]
        except errors.Forbidden:
            if place == (self.subject.kube, self.subject.release.key.namespace):
                raise
            self.refused.add(place)
            self._note([f"you may not list events in namespace '{namespace}'"])

    def _masked(self, event: Object) -> Event:
        about = _about(event)
        shown = Event(
            time=_time(event),
            type=event.get("type", "Normal"),
            reason=event.get("reason", ""),
            kind=about.kind,
            namespace=about.namespace,
            name=about.name,
            count=(event.get("series") or event).get("count") or 1,
            message=self._masker.message(event.get("message", "")),
        )
        # The controller masks its own messages, and sources never see values.
        is_safe = self.subject.can_mask or about.group in (HELM_RELEASE.group, SOURCE_GROUP)
        return shown if is_safe else replace(shown, message=_WITHHELD)

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._notes.setdefault(note, False)


def _about(event: Object) -> ObjectId:
    about = event["involvedObject"]
    return ObjectId.of({**about, "metadata": about}).unversioned


def _time(event: Object) -> str:
    repeated = (event.get("series") or {}).get("lastObservedTime")
    time = repeated or event.get("lastTimestamp") or event.get("eventTime")
    return f"{(time or event['metadata']['creationTimestamp'])[:19]}Z"


def _order(event: Object) -> tuple[str, int, str]:
    # Times are whole seconds; within one, the version tells the order of writing.
    version = event["metadata"]["resourceVersion"]
    return _time(event), len(version), version
