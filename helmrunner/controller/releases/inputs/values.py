"""Each release's values and their digest, computed again only when an input has changed."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.inputs.config_watch import ConfigWatch
from helmrunner.release import digests
from helmrunner.release.values import Values, ValuesError
from helmrunner.sources import values as referenced
from helmrunner.sources.lookup import ClusterLookup


class _Loaded(NamedTuple):
    inputs: tuple[object, ...]
    values: Values
    digest: str


class ValuesLoader:
    """Calls `enqueue` when an object that a release refers to changes."""

    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._lookup = ClusterLookup(context.kube)
        self._algorithm = context.settings.snapshot_digest_algo
        self._loaded: dict[Key, _Loaded] = {}
        self.watch = ConfigWatch(context, enqueue)

    async def load(self, release: HelmRelease) -> tuple[Values, str]:
        """The values, which must not be changed, and their digest."""
        self.watch.reading(release.key)
        try:
            objects = await referenced.fetch(release, self._lookup)
            versions = tuple(obj and obj["metadata"]["resourceVersion"] for obj in objects.values())
            inputs = release.metadata.uid, release.metadata.generation, versions
            loaded = self._loaded.get(release.key)
            if loaded is None or loaded.inputs != inputs:
                values, digest = await asyncio.to_thread(self._assemble, release, objects)
                loaded = self._loaded[release.key] = _Loaded(inputs, values, digest)
        except ValuesError as error:
            self.forget(release.key)
            # The reconcile is retried, because a referenced object may not be watched.
            retry = bool(release.spec.values_from)
            raise Blocked("ValuesError", str(error), until="retry" if retry else "change") from None
        return loaded.values, loaded.digest

    def known(self, release: HelmRelease) -> Values | None:
        """The values as last loaded, for masking. It makes no request."""
        loaded = self._loaded.get(release.key)
        return loaded.values if loaded and loaded.inputs[0] == release.metadata.uid else None

    def forget(self, key: Key) -> None:
        self._loaded.pop(key, None)

    def _assemble(self, release: HelmRelease, objects: referenced.Referenced) -> tuple[Values, str]:
        values = referenced.assemble(release, objects)
        return values, digests.values_digest(values.data, self._algorithm)
