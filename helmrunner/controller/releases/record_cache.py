"""Caches each release's newest Helm record, so that a reconcile need not decode it again."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.compare import stored_release
from helmrunner.helm.storage import Storage
from helmrunner.release.observation import Observation


class RecordCache:
    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._latest: dict[Key, Observation] = {}

    async def observe(self, release: HelmRelease, storage: Storage) -> Observation | None:
        known = self._latest.pop(release.key, None)
        if seen := await stored_release.observe(release, storage, self._algorithm, known):
            self._latest[release.key] = seen
        return seen

    def forget(self, key: Key) -> None:
        self._latest.pop(key, None)
