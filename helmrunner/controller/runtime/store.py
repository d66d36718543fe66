"""The controller's copy of all watched objects of one kind."""

import asyncio
import logging
import marshal
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import cachetools

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import Key, Object
from helmrunner.api.selectors import Selector
from helmrunner.controller.errors import ResourceVersionRegressed
from helmrunner.controller.runtime import logs
from helmrunner.kube.client import KubeClient, Listing

_log = logging.getLogger(__name__)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_TOMBSTONE_LIFETIME = 300.0
PARSED_KEPT = 256

T = TypeVar("T", bound=KubeObject)


class Unparsable(Exception):
    """The API server holds an object that our model refuses."""


class _Entry(NamedTuple):
    packed: bytes
    """The object's data, which takes a tenth of the memory of its model."""
    uid: str
    version: int


class _Tombstone(NamedTuple):
    """Marks a removed object, so that a late event does not add it again."""

    version: int
    deleted_uid: str | None
    expires: float


@dataclass
class _Index(Generic[T]):
    values_of: Callable[[T], Iterable[Hashable]]
    keys: dict[Hashable, set[Key]] = field(default_factory=dict)

    def update(self, key: Key, old: T | None, new: T | None) -> None:
        before = set() if old is None else set(self.values_of(old))
        after = set() if new is None else set(self.values_of(new))
        for value in after - before:
            self.keys.setdefault(value, set()).add(key)
        for value in before - after:
            self.keys[value].discard(key)
            if not self.keys[value]:
                del self.keys[value]


class Store(Generic[T]):
    """Merges watch events, live reads and the answers to our writes, in whatever order they come.

    An object that leaves the store may still exist: it may have left the label selector, or
    become unparsable. Use from the main loop only, and never change an object that it gave you.
    """

    def __init__(
        self,
        model: type[T],
        kube: KubeClient,
        *,
        namespace: str = "",
        selector: Selector | None = None,
    ) -> None:
        self.model = model
        self.resource = model.resource
        self.namespace = namespace
        self.selector = selector or Selector()
        self.primed_version = ""
        """The resourceVersion of `prime`'s list, until a watch starts from it or a resync runs."""
        self._kube = kube
        self._entries: dict[Key, _Entry] = {}
        self._parsed: cachetools.LRUCache[Key, T] = cachetools.LRUCache(PARSED_KEPT)
        self._tombstones: dict[Key, _Tombstone] = {}
        self._indexes: dict[str, _Index[T]] = {}
        self._subscribers: list[Callable[[T | None, T | None], None]] = []
        self._newest_version = 0

    def get(self, key: Key) -> T | None:
        found = self._parsed.get(key)
        if found is None and (entry := self._entries.get(key)):
            found = self._parsed[key] = self.model.parse(marshal.loads(entry.packed))
        return found

    def __contains__(self, key: Key) -> bool:
        """Unlike `get`, it parses nothing."""
        return key in self._entries

    def keys(self) -> list[Key]:
        return list(self._entries)

    def values(self) -> list[T]:
        """It parses every object, so prefer an index."""
        return [found for key in self._entries if (found := self.get(key))]

    def subscribe(self, callback: Callable[[T | None, T | None], None]) -> None:
        """`callback(old, new)` runs once per change, after the store and its indexes have it.

        An object that was re-created comes as a removal followed by an addition.
        """
        self._subscribers.append(callback)

    def index(self, name: str, func: Callable[[T], Iterable[Hashable]]) -> None:
        index = self._indexes[name] = _Index(func)
        for key in self._entries:
            index.update(key, None, self.get(key))

    def lookup(self, name: str, value: Hashable) -> set[Key]:
        return set(self._indexes[name].keys.get(value, ()))

    async def refresh(self, key: Key) -> T | None:
        """The live object, or None if there is none that the store may hold."""
        if self.namespace and key.namespace != self.namespace:
            return None
        known = self._entries.get(key)
        if raw := await self._kube.find(self.resource, *key):
            self.observe(raw)
        elif known:
            # The uid protects a new object of that name, created while the request was under way.
            self.deleted(key, known.uid)
        return self.get(key)

    def remember(self, raw: Object) -> T:
        """Takes the answer to a write, and returns the newest known state of that same object."""
        self.observe(raw)
        known = self.get(Key.of(raw))
        if known and known.metadata.uid == raw["metadata"]["uid"]:
            return known
        return self._parse(_trimmed(raw))

    def observe(self, raw: Object) -> None:
        key, uid, version = Key.of(raw), raw["metadata"]["uid"], _version(raw)
        self._newest_version = max(self._newest_version, version)
        if not self._is_newer(key, uid, version):
            return
        if not self._in_scope(raw):
            self._evict(key, version)
            return
        raw = _trimmed(raw)
        try:
            obj = self._parse(raw)
        except Unparsable as error:
            # Its older state must go too: acting on that would undo what the user asked for.
            _log.error("ignoring an object: %s", error)
            self._evict(key, version)
            return
        if key in self._entries and self._entries[key].uid != uid:
            self._evict(key, version)
        old = self.get(key)
        self._tombstones.pop(key, None)
        self._entries[key], self._parsed[key] = _Entry(marshal.dumps(raw), uid, version), obj
        self._notify(key, old, obj)

    def observe_removal(self, raw: Object) -> None:
        """Takes a DELETED event: the object was deleted, or has left the label selector."""
        self._evict(Key.of(raw), _version(raw))

    def deleted(self, key: Key, uid: str) -> None:
        """Removes the object with this uid, which is known to have been deleted."""
        entry = self._entries.get(key)
        if entry and entry.uid == uid:
            self._evict(key, entry.version, deleted_uid=uid)

    async def prime(self) -> None:
        """Fills the store from a list."""
        version = ""
        async for page in self._pages(metadata_only=False):
            version = page.resource_version
            for raw in page.items:
                self.observe(raw)
                await asyncio.sleep(0)
        self.primed_version = version

    async def resync(self) -> None:
        """Catches up with whatever the watch has missed, reading bodies only where they differ."""
        self.primed_version = ""
        behind = [
            listed
            async for page in self._pages(metadata_only=True)
            for raw in page.items
            if self._is_newer(*(listed := (Key.of(raw), raw["metadata"]["uid"], _version(raw))))
        ]
        for key, uid, version in behind:
            if self._is_newer(key, uid, version):
                await self.refresh(key)
        now = time.monotonic()
        self._tombstones = {k: t for k, t in self._tombstones.items() if t.expires > now}

    async def _pages(self, *, metadata_only: bool) -> AsyncIterator[Listing]:
        """A listing, after whose last page the objects that it lacks leave the store."""
        missing, seen_before, listed_at = set(self._entries), self._newest_version, 0
        async for page in self._kube.pages(
            self.resource, self.namespace, labels=self.selector.text, metadata_only=metadata_only
        ):
            listed_at = int(page.resource_version)
            if listed_at < seen_before:
                # Every change from now on would be taken for an old one.
                raise ResourceVersionRegressed(
                    f"the cluster's {self.resource.plural} have gone back from version "
                    f"{seen_before} to {listed_at}, as they do when etcd is restored from a backup"
                )
            self._newest_version = max(self._newest_version, listed_at)
            missing.difference_update(map(Key.of, page.items))
            yield page
        for key in missing:
            self._evict(key, listed_at)

    def _is_newer(self, key: Key, uid: str, version: int) -> bool:
        if entry := self._entries.get(key):
            return version > entry.version
        if tombstone := self._tombstones.get(key):
            return version > tombstone.version and uid != tombstone.deleted_uid
        return True

    def _in_scope(self, raw: Object) -> bool:
        labels = raw["metadata"].get("labels") or {}
        return self.namespace in ("", Key.of(raw).namespace) and self.selector.matches(labels)

    def _parse(self, raw: Object) -> T:
        try:
            return self.model.parse(raw)
        except Exception as error:
            cause = logs.describe(error)
            raise Unparsable(f"{self.resource.kind} {Key.of(raw)} is invalid: {cause}") from None

    def _evict(self, key: Key, version: int, *, deleted_uid: str | None = None) -> None:
        """Records that the key had nothing for us at `version`, unless we know of a later one."""
        known = self._entries.get(key) or self._tombstones.get(key)
        if known and known.version > version:
            return
        expires = time.monotonic() + _TOMBSTONE_LIFETIME
        self._tombstones[key] = _Tombstone(version, deleted_uid, expires)
        if old := self.get(key):
            del self._entries[key], self._parsed[key]
            self._notify(key, old, None)

    def _notify(self, key: Key, old: T | None, new: T | None) -> None:
        for name, index in self._indexes.items():
            try:
                index.update(key, old, new)
            except Exception:
                _log.exception("cannot index %s %s by %s", self.resource.kind, key, name)
        for callback in self._subscribers:
            try:
                callback(old, new)
            except Exception:
                _log.exception("cannot handle a change of %s %s", self.resource.kind, key)


def _trimmed(raw: Object) -> Object:
    metadata = {name: v for name, v in raw["metadata"].items() if name != "managedFields"}
    if _LAST_APPLIED in (annotations := metadata.get("annotations") or {}):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k != _LAST_APPLIED}
    return raw | {"metadata": metadata}


def _version(raw: Object) -> int:
    # Within one resource, Kubernetes' versions are increasing integers.
    return int(raw["metadata"]["resourceVersion"])
