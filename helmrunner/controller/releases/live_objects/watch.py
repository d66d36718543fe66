"""The watch of one kind of released object, which all releases in a cluster share.

It reads only metadata, and keeps only a version and a fingerprint of each object.
"""

import time
from typing import NamedTuple, Protocol

import orjson

from helmrunner.api import meta
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.watch import WatchEvent
from helmrunner.release.objects.manifest import ObjectId

_RELEASED = f"{meta.ORIGIN_NAME_LABEL},{meta.ORIGIN_NAMESPACE_LABEL}"
BLIND_AFTER = 30.0
"""Seconds of transient errors after which a watch no longer counts as working."""
_MEANWHILE = "their changes are noticed at the interval"
_MISSING = ""
"""The version of an object that does not exist, or lacks the origin labels."""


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


class Subscriber(Protocol):
    def object_changed(self, id_: ObjectId, version: str, *, edited: bool) -> None:
        """`edited` is false if only the object's status has changed."""

    def watch_failed(self) -> None:
        """Called once in each outage, when the watch becomes blind."""


class KindWatch:
    """Runs while it has subscribers."""

    def __init__(self, pool: WatchPool, config: ClusterConfig, kind: Resource) -> None:
        self._pool = pool
        self._config = config
        self._state = WatchState("released", kind, meanwhile=_MEANWHILE, on_failure=self._failed)
        self._subscribers: dict[Key, list[tuple[Subscriber, ObjectId]]] = {}
        self._known: dict[Key, tuple[str, MetadataFingerprint]] = {}
        self._synced = False
        self._reported_outage: float | None = None

    @classmethod
    def shared(cls, pool: WatchPool, config: ClusterConfig, kind: Resource) -> "KindWatch":
        """The pool's one watch of a kind. Configs count by identity, as their rights may differ."""
        found: KindWatch | None = pool.shared.get((id(config), kind))
        return found or pool.shared.setdefault((id(config), kind), cls(pool, config, kind))

    @property
    def is_blind(self) -> bool:
        """Whether changes go unnoticed. A short outage does not count, as the watch catches up."""
        if (error := self._state.error) is None:
            return False
        return not error.transient or time.monotonic() - self._state.failing_since > BLIND_AFTER

    def version(self, id_: ObjectId) -> str | None:
        """The object's resourceVersion, or None if the first list has yet to show it."""
        if known := self._known.get(_key(id_)):
            return known[0]
        return _MISSING if self._synced else None

    def subscribe(self, subscriber: Subscriber, id_: ObjectId) -> None:
        if not self._subscribers:
            # It does not impersonate, because releases with different accounts share it.
            self._pool.start(self._state, self._handle, self._config, labels=_RELEASED)
        self._subscribers.setdefault(_key(id_), []).append((subscriber, id_))

    def unsubscribe(self, subscriber: Subscriber, id_: ObjectId) -> None:
        key = _key(id_)
        self._subscribers[key].remove((subscriber, id_))
        if not self._subscribers[key]:
            del self._subscribers[key]
        if not self._subscribers:
            del self._pool.shared[id(self._config), self._state.resource]
            self._pool.stop(self._state)

    def _failed(self) -> None:
        if self.is_blind and self._reported_outage != self._state.failing_since:
            self._reported_outage = self._state.failing_since
            for subscriber in {each for some in self._subscribers.values() for each, _ in some}:
                subscriber.watch_failed()

    def _handle(self, event: WatchEvent) -> None:
        type_, obj = event
        if type_ == "SYNCED":
            self._synced = True
            for key in self._subscribers.keys() - self._known.keys():
                self._notify(key, _MISSING)
        elif type_ == "DELETED":
            self._known.pop(Key.of(obj), None)
            self._notify(Key.of(obj), _MISSING)
        else:
            key, version = Key.of(obj), obj["metadata"]["resourceVersion"]
            old, fingerprint = self._known.get(key), MetadataFingerprint.of(obj["metadata"])
            self._known[key] = version, fingerprint
            self._notify(key, version, edited=old is None or fingerprint.edited_since(old[1]))

    def _notify(self, key: Key, version: str, *, edited: bool = True) -> None:
        for subscriber, id_ in self._subscribers.get(key, ()):
            subscriber.object_changed(id_, version, edited=edited)


def _key(id_: ObjectId) -> Key:
    return Key(id_.namespace, id_.name)


def _hash(value: object) -> int:
    return hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
