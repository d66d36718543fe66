"""Looking at a release's newest record without opening it on every pass."""

import asyncio
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.helm.storage import Storage
from helmrunner.release import compose, digests, history
from helmrunner.release.values import Values


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    resource_version: str
    owner: Key | None
    pinned_to: str = ""
    """The source revision that a sync chose for it, as its label spells that."""
    preserved: dict[str, str] = field(default_factory=dict)
    """From the digest of some values to that of the same laid over this record's."""


class Observer:
    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._latest: dict[Key, Observation] = {}

    async def observe(self, release: HelmRelease, storage: Storage) -> Observation | None:
        known = self._latest.get(release.key)
        expected = storage.newest or known
        revisions = await storage.revisions(known=expected.resource_version if expected else "")
        if known and revisions and known.resource_version == revisions[0].resource_version:
            return known
        self.forget(release.key)
        stored = await storage.open_newest(revisions)
        if stored is None:
            return None
        like = history.latest(release.status.history)
        snapshot = await asyncio.to_thread(history.rehash, stored, like, self._algorithm)
        pinned_to = stored.source_revision if stored.pinned else ""
        seen = self._latest[release.key] = Observation(
            snapshot, stored.resource_version, stored.owner, pinned_to
        )
        return seen

    async def digest_when_preserved(
        self, seen: Observation, storage: Storage, values: Values, digest: str
    ) -> str:
        """What an upgrade with `preserveValues` would store."""
        if digest not in seen.preserved:
            stored = await storage.get(seen.snapshot.version)
            merged = compose.preserved(values.data, stored.values if stored else {})
            result = await asyncio.to_thread(digests.values_digest, merged, self._algorithm)
            seen.preserved.clear()
            seen.preserved[digest] = result
        return seen.preserved[digest]

    def forget(self, key: Key) -> None:
        self._latest.pop(key, None)
