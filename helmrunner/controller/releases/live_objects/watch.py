"""Waking a release when one of its objects changes. Only metadata is read, and none is kept."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from helmrunner.api import meta
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release.objects.manifest import ObjectId

_RELEASED = f"{meta.ORIGIN_NAME_LABEL},{meta.ORIGIN_NAMESPACE_LABEL}"
BLIND_AFTER = 30.0
_GONE = ""


class MetadataFingerprint(NamedTuple):
    """Enough of an object's metadata to tell an edit from a change of its status."""

    generation: int | None
    identity: int
    status_writes: int
    other_writes: int

    @classmethod
    def of(cls, metadata: Object) -> "MetadataFingerprint":
        entries = metadata.get("managedFields") or []
        return cls(
            metadata.get("generation"),
            _hash([metadata.get(name) for name in ("uid", "labels", "annotations")]),
            _hash([entry for entry in entries if entry.get("subresource") == "status"]),
            _hash([entry for entry in entries if entry.get("subresource") != "status"]),
        )

    def edited_since(self, old: "MetadataFingerprint") -> bool:
        if self.generation != old.generation:
            return True
        if self.status_writes != old.status_writes and self.other_writes == old.other_writes:
            return False
        return self.generation is None or self.identity != old.identity


@dataclass(eq=False)
class _Interest:
    """One release's objects, from the start of one look at them to the next."""

    wake: Callable[[], None]
    statuses: bool
    objects: set[tuple["_KindWatch", Key]] = field(default_factory=set)
    news: dict[ObjectId, str] = field(default_factory=dict)
    seen: Mapping[ObjectId, str] | None = None
    """None while the release is not to be woken."""

    def tell(self, id_: ObjectId, version: str) -> None:
        if self.seen is None:
            self.news[id_] = version
        elif id_ in self.seen and _is_news(version, self.seen[id_]):
            self.seen = None
            self.wake()


@dataclass(eq=False)
class _Follower:
    """One release's objects, for as long as they stay the same ones."""

    wake: Callable[[], None]
    objects: set[tuple["_KindWatch", Key]] = field(default_factory=set)
    news: dict[ObjectId, str] = field(default_factory=dict)
    seen: dict[ObjectId, str] = field(default_factory=dict)
    statuses: bool = True

    def tell(self, id_: ObjectId, version: str) -> None:
        self.news[id_] = version
        if _is_news(version, self.seen.get(id_, _GONE)):
            self.wake()


class _KindWatch:
    def __init__(self, config: ClusterConfig, resource: Resource) -> None:
        self.config = config
        self.resource = resource
        self.interests: dict[Key, dict[_Interest | _Follower, ObjectId]] = {}
        self.known: dict[Key, tuple[str, MetadataFingerprint]] = {}
        self.synced = False
        self.state = WatchState(
            "released",
            resource,
            meanwhile="their changes are noticed at the interval",
            on_failure=self._failed,
        )
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())
        self._blind_since: float | None = None
        """The start of the outage that the followers have been woken for."""

    @property
    def is_blind(self) -> bool:
        """A short outage does not count: the watch catches up, and polling could not either."""
        if (error := self.state.error) is None:
            return False
        return not error.transient or time.monotonic() - self.state.failing_since > BLIND_AFTER

    async def _run(self) -> None:
        # The release's own client may impersonate, and may be closed before we are done.
        async with KubeClient(self.config) as kube:
            changes = watch.follow(
                kube, self.resource, labels=_RELEASED, metadata_only=True, monitor=self.state
            )
            await self.state.deliver(changes, self._handle)

    def _failed(self) -> None:
        if self.is_blind and self._blind_since != self.state.failing_since:
            self._blind_since = self.state.failing_since
            for interest in {each for some in self.interests.values() for each in some}:
                if isinstance(interest, _Follower):
                    interest.wake()

    def _handle(self, change: watch.WatchEvent) -> None:
        type_, obj, known = *change, self.known
        if type_ == "SYNCED":
            self.synced = True
            for key in self.interests.keys() - known.keys():
                self._tell(key, _GONE)
        elif type_ == "DELETED":
            known.pop(Key.of(obj), None)
            self._tell(Key.of(obj), _GONE)
        else:
            key, marks = Key.of(obj), MetadataFingerprint.of(obj["metadata"])
            version = obj["metadata"]["resourceVersion"]
            old, known[key] = known.get(key), (version, marks)
            self._tell(key, version, edited=old is None or marks.edited_since(old[1]))

    def _tell(self, key: Key, version: str, *, edited: bool = True) -> None:
        for interest, id_ in list(self.interests.get(key, {}).items()):
            if edited or interest.statuses:
                interest.tell(id_, version)


_watches: dict[tuple[int, Resource], _KindWatch] = {}
"""Shared by every ObjectWatch. By identity, as two kubeconfigs need not have the same rights."""


class ObjectWatch:
    """One watch per cluster and kind, for as long as a release needs it.

    Call `begin` before looking at a release's objects and `arm` afterwards. The release is then
    woken once, as soon as an object is not as it was seen, even if it changed in between.

    Or call `follow` after each look and `take_news` before the next, to learn which have changed.
    """

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._interests: dict[Key, _Interest] = {}
        self._followers: dict[Key, _Follower] = {}
        self._ending: set[asyncio.Task[None]] = set()

    def begin(
        self, release: Key, cluster: Cluster, objects: Iterable[Located], *, statuses: bool = False
    ) -> None:
        """With `statuses`, a change of status alone wakes the release too."""
        interest = _Interest(lambda: self._wake(release), statuses)
        for located in objects:
            if located.resource:
                kind = _watch(cluster.kube.config, located.resource)
                key = Key(located.id.namespace, located.id.name)
                kind.interests.setdefault(key, {})[interest] = located.id
                interest.objects.add((kind, key))
        self.forget(release)
        self._interests[release] = interest

    def arm(self, release: Key, seen: Mapping[ObjectId, str]) -> None:
        """`seen` has the resourceVersion of each object that matters, empty for a missing one."""
        if interest := self._interests.get(release):
            news, interest.news, interest.seen = interest.news, {}, seen
            for id_, version in news.items():
                interest.tell(id_, version)

    def disarm(self, release: Key) -> None:
        if interest := self._interests.get(release):
            interest.seen = None

    def follow(
        self,
        release: Key,
        cluster: Cluster,
        objects: Mapping[ObjectId, Resource],
        seen: Mapping[ObjectId, str],
    ) -> None:
        """Wakes the release whenever an object is newer than last `seen`, status included."""
        config = cluster.kube.config
        places = {(_watch(config, r), Key(i.namespace, i.name)): i for i, r in objects.items()}
        follower = old = self._followers.get(release)
        if follower is None or follower.objects != places.keys():
            follower = _Follower(lambda: self._wake(release), set(places))
            for (kind, key), id_ in places.items():
                kind.interests.setdefault(key, {})[follower] = id_
                # It may have changed since it was read.
                if key in kind.known or kind.synced:
                    follower.news[id_] = kind.known[key][0] if key in kind.known else _GONE
            if old:
                follower.seen = {id_: v for id_, v in old.seen.items() if id_ in objects}
                self._drop(old)
            self._followers[release] = follower
        follower.seen.update(seen)
        follower.news = {id_: follower.news[id_] for id_ in _changed(follower)}
        if follower.news:
            follower.wake()

    def take_news(self, release: Key) -> set[ObjectId]:
        """The followed objects that have changed since they were seen."""
        follower = self._followers.get(release)
        if follower is None:
            return set()
        changed, follower.news = _changed(follower), {}
        return changed

    def is_blind(self, release: Key) -> bool:
        """Whether a followed kind cannot be watched. The release is woken when that begins."""
        follower = self._followers.get(release)
        kinds = {kind for kind, _ in follower.objects} if follower else ()
        return any(kind.is_blind for kind in kinds)

    def forget(self, release: Key) -> None:
        for interest in (self._interests.pop(release, None), self._followers.pop(release, None)):
            if interest:
                self._drop(interest)

    async def close(self) -> None:
        for release in [*self._interests, *self._followers]:
            self.forget(release)
        await asyncio.gather(*self._ending, return_exceptions=True)

    def _drop(self, interest: _Interest | _Follower) -> None:
        for kind, key in interest.objects:
            kind.interests[key].pop(interest)
            if not kind.interests[key]:
                del kind.interests[key]
            if not kind.interests:
                del _watches[id(kind.config), kind.resource]
                kind.task.cancel()
                self._ending.add(kind.task)
                kind.task.add_done_callback(self._ending.discard)


def _watch(config: ClusterConfig, resource: Resource) -> _KindWatch:
    kind = _watches.get((id(config), resource))
    if kind is None:
        kind = _watches[id(config), resource] = _KindWatch(config, resource)
    return kind


def _changed(follower: _Follower) -> set[ObjectId]:
    return {i for i, new in follower.news.items() if _is_news(new, follower.seen.get(i, _GONE))}


def _is_news(version: str, seen: str) -> bool:
    if version.isdecimal() and seen.isdecimal():
        return int(version) > int(seen)
    return version != seen


def _hash(value: object) -> int:
    return hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
