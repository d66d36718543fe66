"""Looking at a release's newest record without opening it on every pass."""

import asyncio
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.helm.storage import Storage
from helmrunner.release import digests, history
from helmrunner.release.record import Record


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    resource_version: str
    owner: Key | None


class Observer:
    def __init__(self) -> None:
        self._latest: dict[Key, Observation] = {}

    async def observe(self, release: HelmRelease, storage: Storage) -> Observation | None:
        revisions = await storage.revisions()
        if not revisions:
            self.forget(release.key)
            return None
        known = self._latest.get(release.key)
        if known and known.resource_version == revisions[0].resource_version:
            return known
        stored = await storage.get(revisions[0].version) or await storage.last()
        return await self.note(release, stored) if stored else None

    async def note(self, release: HelmRelease, stored: Record) -> Observation:
        snapshot = await rehash(stored, like=history.latest(release.status.history))
        observation = Observation(snapshot, stored.resource_version, stored.owner)
        self._latest[release.key] = observation
        return observation

    def forget(self, key: Key) -> None:
        self._latest.pop(key, None)


async def rehash(stored: Record, *, like: Snapshot | None) -> Snapshot:
    """A snapshot whose digest can be compared with that of `like`."""
    algorithm = like.digest.partition(":")[0] if like else ""
    return await asyncio.to_thread(
        history.snapshot_of,
        stored,
        oci_digest=like.oci_digest if like else "",
        algorithm=algorithm if algorithm in digests.ALGORITHMS else "sha256",
    )
