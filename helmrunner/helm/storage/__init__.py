"""A release's records, read straight from their Secrets."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from helmrunner.api.resources import SECRET, Object
from helmrunner.helm.errors import StorageError
from helmrunner.helm.objects import ManifestCache
from helmrunner.kube.client import KubeClient
from helmrunner.release import record
from helmrunner.release.record import Record

_DECODE_INLINE_BYTES = 64 * 2**10
_DECODED_KEPT = 2
"""An upgrade ends by writing the revision that it supersedes, and its own."""

Read = Callable[[Object], Awaitable[Record]]


@dataclass(frozen=True)
class RecordMetadata:
    """What a record's Secret says of it without being opened."""

    version: int
    status: str
    resource_version: str

    @classmethod
    def of(cls, secret: Object) -> "RecordMetadata | None":
        metadata = secret["metadata"]
        labels = metadata.get("labels") or {}
        if not metadata["name"].startswith(record.SECRET_PREFIX):
            return None
        if not labels.get("version", "").isdecimal():
            return None
        return cls(int(labels["version"]), labels.get("status", ""), metadata["resourceVersion"])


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

    async def revisions(self, *, known: str = "") -> list[RecordMetadata]:
        """Newest first. `known` is the newest's resourceVersion, if we have not written since.

        A plain list makes older API servers read every Secret of the namespace from etcd. So the
        server's cache answers, and single reads confirm that it has the newest record.
        """
        labels = f"owner=helm,name={self.name}"
        cached = _revisions(await self.kube.list_cached(SECRET, self.namespace, labels=labels))
        newest = cached[0] if cached else None
        if (newest and newest.resource_version == known) or await self._is_newest(newest):
            return cached
        listed = await self.kube.list(SECRET, self.namespace, labels=labels, metadata_only=True)
        return _revisions(listed)

    async def _is_newest(self, revision: RecordMetadata | None) -> bool:
        if revision and await self._peek(revision.version) != revision:
            return False
        return await self._peek(revision.version + 1 if revision else 1) is None

    async def _peek(self, version: int) -> RecordMetadata | None:
        name = self._secret_name(version)
        secret = await self.kube.find(SECRET, self.namespace, name, metadata_only=True)
        return RecordMetadata.of(secret) if secret else None

    async def get(self, version: int) -> Record | None:
        secret = await self.kube.find(SECRET, self.namespace, self._secret_name(version))
        if secret is None:
            return None
        found = self.seen[version] = await read(secret)
        return found

    async def last(self) -> Record | None:
        known = self.newest.resource_version if self.newest else ""
        return await self.open_newest(await self.revisions(known=known))

    async def open_newest(self, revisions: list[RecordMetadata]) -> Record | None:
        if (
            revisions
            and self.newest
            and self.newest.resource_version == revisions[0].resource_version
        ):
            self.seen[self.newest.version] = self.newest
            return self.newest
        self.newest = None
        for revision in revisions:
            self.newest = self.newest or await self.get(revision.version)
        return self.newest

    async def edit(self, seen: Record, change: Callable[[dict[str, Any]], None]) -> Record:
        """Changes a record's JSON. Raises Conflict if someone wrote it since it was `seen`."""
        secret = await self.kube.get(SECRET, self.namespace, self._secret_name(seen.version))
        self.newest = None
        secret["metadata"]["resourceVersion"] = seen.resource_version

        def edited() -> Object:
            body = record.decode(secret)
            change(body)
            return record.encode(secret, body)

        return await read(await self.kube.replace(SECRET, await asyncio.to_thread(edited)))

    async def drop_failed(self, *, keep: int) -> None:
        """Of the oldest records. Helm limits the history in an upgrade, but not in an install."""
        for revision in (await self.revisions())[keep:]:
            if revision.status == record.FAILED:
                await self.delete(revision.version)

    async def delete(self, version: int) -> None:
        await self.kube.delete(SECRET, self.namespace, self._secret_name(version))

    async def purge(self) -> None:
        """The newest record goes last, so that an interruption revives no older one."""
        self.newest = None
        for revision in reversed(await self.revisions()):
            await self.delete(revision.version)

    async def mark_failed(self, seen: Record, description: str) -> Record:
        return await self.edit(
            seen, lambda body: body["info"].update(status=record.FAILED, description=description)
        )

    def _secret_name(self, version: int) -> str:
        return record.secret_name(self.name, version)


class DecodedRecords:
    """Decodes a record once, since several parts of an action read each one that Helm writes."""

    def __init__(self) -> None:
        self._bodies: dict[str, dict[str, Any]] = {}

    async def read(self, secret: Object) -> Record:
        """Callers share the body, and must not change it."""
        encoded = _encoded(secret)
        body = self._bodies.pop(encoded, None) or (await read(secret)).body
        self._bodies = dict([*self._bodies.items(), (encoded, body)][-_DECODED_KEPT:])
        return Record.of(body, secret["metadata"])


async def read(secret: Object) -> Record:
    try:
        if len(_encoded(secret)) < _DECODE_INLINE_BYTES:
            return Record.from_secret(secret)
        return await asyncio.to_thread(Record.from_secret, secret)
    except record.CorruptRecord as error:
        advice = "restore it from a backup, or delete it to go on from the revision before"
        raise StorageError(f"{error}; {advice}") from None


def _encoded(secret: Object) -> str:
    return str((secret.get("data") or {}).get("release", ""))


def _revisions(secrets: list[Object]) -> list[RecordMetadata]:
    revisions = [revision for secret in secrets if (revision := RecordMetadata.of(secret))]
    return sorted(revisions, key=lambda revision: revision.version, reverse=True)
