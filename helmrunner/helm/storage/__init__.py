"""A release's records, read straight from their Secrets."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from helmrunner.api.resources import SECRET, Object
from helmrunner.helm.errors import StorageError
from helmrunner.helm.objects import ManifestCache
from helmrunner.kube.client import KubeClient
from helmrunner.release import record
from helmrunner.release.record import Record

_DECODE_INLINE_BYTES = 64 * 2**10
_DECODED_KEPT = 2
"""Two are enough: an upgrade ends by writing the superseded revision and the new one."""

Read = Callable[[Object], Awaitable[Record]]
Change = Callable[[dict[str, Any]], None]
"""Changes a record's JSON in place."""


@dataclass(frozen=True)
class RecordMetadata:
    """What the metadata of a record's Secret says, without decoding the record."""

    version: int
    status: str
    resource_version: str

    @classmethod
    def of(cls, secret: Object) -> "RecordMetadata | None":
        metadata = secret["metadata"]
        labels = metadata.get("labels") or {}
        version = labels.get("version", "")
        if not metadata["name"].startswith(record.SECRET_PREFIX) or not version.isdecimal():
            return None
        return cls(int(version), labels.get("status", ""), metadata["resourceVersion"])


@dataclass
class Storage:
    kube: KubeClient
    namespace: str
    name: str
    newest: Record | None = field(default=None, repr=False)
    """The newest record as last read or written, which saves reading it again."""
    parsed: ManifestCache = field(default_factory=ManifestCache, repr=False, compare=False)
    seen: dict[int, Record] = field(default_factory=dict, repr=False, compare=False)
    """Each revision as last read, for masking."""
    _listed: int | None = field(default=None, init=False, repr=False, compare=False)
    """The newest revision of the last list, or 0 if that was empty."""

    async def revisions(self, *, known: str = "") -> list[RecordMetadata]:
        """Lists the records, newest first. `known` is a resourceVersion that the newest may have.

        A plain list makes older API servers read every Secret of the namespace from etcd. So the
        server's cache answers, and single reads confirm that it has the newest record.
        """
        found = await self._list_cached()
        newest = found[0] if found else None
        if not (newest and newest.resource_version == known):
            version = newest.version if newest else 0
            if not _is_newest(newest, *await self._with_next(version, metadata_only=True)):
                listing = self.kube.list(
                    SECRET, self.namespace, labels=self._labels, metadata_only=True
                )
                found = _revisions(await listing)
        self._listed = found[0].version if found else 0
        return found

    @property
    def _labels(self) -> str:
        return f"owner=helm,name={self.name}"

    async def _list_cached(self) -> list[RecordMetadata]:
        return _revisions(await self.kube.list_cached(SECRET, self.namespace, labels=self._labels))

    async def _with_next(
        self, version: int, *, metadata_only: bool
    ) -> tuple[Object | None, Object | None]:
        """The Secret of a revision, and the metadata of the next one's."""
        return await asyncio.gather(
            self._find(version, metadata_only=metadata_only),
            self._find(version + 1, metadata_only=True),
        )

    async def _find(self, version: int, *, metadata_only: bool = False) -> Object | None:
        if version == 0:
            return None
        name = self._secret_name(version)
        return await self.kube.find(SECRET, self.namespace, name, metadata_only=metadata_only)

    async def get(self, version: int) -> Record | None:
        return await self._open(version, await self._find(version))

    async def _open(self, version: int, secret: Object | None) -> Record | None:
        if secret is None:
            return None
        found = self.seen[version] = await read(secret)
        return found

    async def last(self) -> Record | None:
        """The newest record, whatever its status."""
        if self.newest is None and (version := self._listed) is not None:
            # The last list has likely named it, so one round trip both reads and confirms it.
            cached, (secret, following) = await asyncio.gather(
                self._list_cached(), self._with_next(version, metadata_only=False)
            )
            listed = cached[0] if cached else None
            if (secret or version == 0) and _is_newest(listed, secret, following):
                self.newest = await self._open(version, secret)
                return self.newest
        known = self.newest.resource_version if self.newest else ""
        return await self.open_newest(await self.revisions(known=known))

    async def open_newest(self, revisions: list[RecordMetadata]) -> Record | None:
        """Reads the first of `revisions` that still exists, unless it is cached."""
        cached = self.newest
        if revisions and cached and cached.resource_version == revisions[0].resource_version:
            self.seen[cached.version] = cached
            return cached
        self.newest = None
        for revision in revisions:
            self.newest = self.newest or await self.get(revision.version)
        return self.newest

    async def edit(self, seen: Record, change: Change) -> Record:
        """Changes a stored record. Raises Conflict if someone wrote it since it was `seen`."""
        secret = await self.kube.get(SECRET, self.namespace, self._secret_name(seen.version))
        self.newest = None
        secret["metadata"]["resourceVersion"] = seen.resource_version
        secret = await asyncio.to_thread(edited, secret, change)
        return await read(await self.kube.replace(SECRET, secret))

    async def delete(self, version: int) -> None:
        await self.kube.delete(SECRET, self.namespace, self._secret_name(version))

    async def purge(self) -> None:
        """Deletes all records, oldest first, so that an interruption leaves the newest one."""
        self.newest = None
        for revision in reversed(await self.revisions()):
            await self.delete(revision.version)

    async def mark_failed(self, seen: Record, description: str) -> Record:
        info = {"status": record.FAILED, "description": description}
        return await self.edit(seen, lambda body: body["info"].update(info))

    def _secret_name(self, version: int) -> str:
        return record.secret_name(self.name, version)


class DecodedRecords:
    """Decodes a record once, since several parts of an action read each one that Helm writes."""

    def __init__(self) -> None:
        self._bodies: LRUCache[str, dict[str, Any]] = LRUCache(_DECODED_KEPT)

    async def read(self, secret: Object) -> Record:
        """Callers share the body, and must not change it."""
        encoded = _encoded(secret)
        body = self._bodies[encoded] = self._bodies.get(encoded) or (await read(secret)).body
        return Record.of(body, secret["metadata"])


async def read(secret: Object) -> Record:
    try:
        if len(_encoded(secret)) < _DECODE_INLINE_BYTES:
            return Record.from_secret(secret)
        return await asyncio.to_thread(Record.from_secret, secret)
    except record.CorruptRecord as error:
        advice = "restore it from a backup, or delete it to go on from the revision before"
        raise StorageError(f"{error}; {advice}") from None


def edited(secret: Object, change: Change) -> Object:
    """A copy of a record's Secret with the change made. It blocks."""
    body = record.decode(secret)
    change(body)
    return record.encode(secret, body)


def hooks_for(stored: Record, *events: str) -> list[Object]:
    """The record's hooks that run at any of the events."""
    return [hook for hook in stored.hooks if set(events) & set(hook.get("events") or ())]


def _encoded(secret: Object) -> str:
    return str((secret.get("data") or {}).get("release", ""))


def _is_newest(
    listed: RecordMetadata | None, secret: Object | None, following: Object | None
) -> bool:
    """Whether a record is as a list has shown it, and none follows it."""
    live, after = (RecordMetadata.of(each) if each else None for each in (secret, following))
    return live == listed and after is None


def _revisions(secrets: list[Object]) -> list[RecordMetadata]:
    revisions = [revision for secret in secrets if (revision := RecordMetadata.of(secret))]
    return sorted(revisions, key=lambda revision: revision.version, reverse=True)
