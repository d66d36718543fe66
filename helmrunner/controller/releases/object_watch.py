"""Waking a release when one of its objects changes. Only metadata is read, and none is kept."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from helmrunner.api import meta
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.objects import Located
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release.manifest import ObjectId

_log = logging.getLogger(__name__)

_RELEASED = f"{meta.ORIGIN_NAME_LABEL},{meta.ORIGIN_NAMESPACE_LABEL}"
_RESTART_AFTER = 30.0
_GONE = ""


class Marks(NamedTuple):
    """Enough of an object's metadata to tell an edit from a change of its status."""

    generation: int | None
    identity: int
    status_writes: int
    other_writes: int

    @classmethod
    def of(cls, metadata: Object) -> "Marks":
        entries = metadata.get("managedFields") or []
        return cls(
            metadata.get("generation"),
            _hash([metadata.get(name) for name in ("uid", "labels", "annotations")]),
            _hash([entry for entry in entries if entry.get("subresource") == "status"]),
            _hash([entry for entry in entries if entry.get("subresource") != "status"]),
        )

    def edited_since(self, old: "Marks") -> bool:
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


class _KindWatch:
    def __init__(self, config: ClusterConfig, resource: Resource) -> None:
        self.config = config
        self.resource = resource
        self.interests: dict[Key, dict[_Interest, ObjectId]] = {}
        self.task: asyncio.Task[None] | None = None
        self.restart_at = 0.0

    async def run(self) -> None:
        try:
            # The release's own client may impersonate, and may be closed before we are done.
            async with KubeClient(self.config) as kube:
                await self._follow(kube)
        except errors.KubeError as error:
            level = logging.DEBUG if self.restart_at else logging.WARNING
            message = "cannot watch %s, so their changes are noticed at the interval: %s"
            _log.log(level, message, self.resource.plural, error)
            self.restart_at = time.monotonic() + _RESTART_AFTER

    async def _follow(self, kube: KubeClient) -> None:
        known: dict[Key, Marks] = {}
        changes = watch.follow(kube, self.resource, labels=_RELEASED, metadata_only=True)
        async for type_, obj in changes:
            if type_ == "SYNCED":
                for key in self.interests.keys() - known.keys():
                    self._tell(key, _GONE)
            elif type_ == "DELETED":
                known.pop(Key.of(obj), None)
                self._tell(Key.of(obj), _GONE)
            else:
                key, marks = Key.of(obj), Marks.of(obj["metadata"])
                old, known[key] = known.get(key), marks
                edited = old is None or marks.edited_since(old)
                self._tell(key, obj["metadata"]["resourceVersion"], edited=edited)

    def _tell(self, key: Key, version: str, *, edited: bool = True) -> None:
        for interest, id_ in list(self.interests.get(key, {}).items()):
            if edited or interest.statuses:
                interest.tell(id_, version)


class ObjectWatch:
    """One watch per cluster and kind, for as long as a release needs it.

    Call `begin` before looking at a release's objects and `arm` afterwards. The release is then
    woken once, as soon as an object is not as it was seen, even if it changed in between.
    """

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._interests: dict[Key, _Interest] = {}
        self._watches: dict[tuple[int, Resource], _KindWatch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def begin(
        self, release: Key, cluster: Cluster, objects: Iterable[Located], *, statuses: bool = False
    ) -> None:
        """With `statuses`, a change of status alone wakes the release too."""
        interest = _Interest(lambda: self._wake(release), statuses)
        for located in objects:
            if located.resource:
                kind = self._watch(cluster.kube.config, located.resource)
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

    def forget(self, release: Key) -> None:
        interest = self._interests.pop(release, None)
        if interest is None:
            return
        for kind, key in interest.objects:
            kind.interests[key].pop(interest)
            if not kind.interests[key]:
                del kind.interests[key]
            if not kind.interests:
                del self._watches[id(kind.config), kind.resource]
                if kind.task:
                    kind.task.cancel()

    async def close(self) -> None:
        for release in list(self._interests):
            self.forget(release)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _watch(self, config: ClusterConfig, resource: Resource) -> _KindWatch:
        # By identity: two kubeconfigs for one server need not have the same rights.
        kind = self._watches.setdefault((id(config), resource), _KindWatch(config, resource))
        if (kind.task is None or kind.task.done()) and time.monotonic() >= kind.restart_at:
            kind.task = asyncio.create_task(kind.run())
            self._tasks.add(kind.task)
            kind.task.add_done_callback(self._tasks.discard)
        return kind


def _is_news(version: str, seen: str) -> bool:
    if version.isdecimal() and seen.isdecimal():
        return int(version) > int(seen)
    return version != seen


def _hash(value: object) -> int:
    return hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
