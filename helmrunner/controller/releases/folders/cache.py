"""Folders of manifests, each read once per revision."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.sources import Source
from helmrunner.concurrency.lru import LRU
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm.postrender import combined
from helmrunner.release.chart.source import artifact_of
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.manifests import content
from helmrunner.sources.manifests.content import FolderContent, UnreadableFolder

_CACHED_FOLDERS = 128


class FolderCache:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._kustomize = context.settings.tools / "kustomize"
        self._read: LRU[FolderContent | UnreadableFolder] = LRU(_CACHED_FOLDERS)

    async def content(self, source: Source, folder: str) -> FolderContent:
        try:
            with _blocking_on_source_error():
                return await self.read(source, folder)
        except UnreadableFolder as error:
            message = f"{error}. Nothing was pruned"
            raise Blocked("InvalidManifests", message, until="event") from None

    async def released(self, release: HelmRelease, folder: FolderContent) -> list[Object]:
        """The objects after the post-renderers, which may rename or remove some."""
        if not combined.is_needed(release.spec):
            return folder.objects
        return await combined.chain(self._kustomize, release.spec, folder.objects)

    async def words_outside(self, source: Source, folder: str) -> frozenset[str]:
        with _blocking_on_source_error():
            return await content.words_outside(self._artifacts, source, folder)

    async def read(self, source: Source, folder: str) -> FolderContent:
        artifact = artifact_of(source)
        key = (source.kind, source.key, artifact.revision, artifact.digest, folder)
        if (known := self._read.get(key)) is None:
            try:
                known = await content.read(
                    self._artifacts, source, folder, kustomize=self._kustomize
                )
            except UnreadableFolder as error:
                known = error
            self._read.put(key, known)
        if isinstance(known, UnreadableFolder):
            raise known.with_traceback(None)
        return known


@contextlib.contextmanager
def _blocking_on_source_error() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise Blocked(reasons.ARTIFACT_FAILED, f"Could not load the manifests: {error}") from error


def ids_of(objects: list[Object], release: HelmRelease) -> Iterator[ObjectId]:
    """Yields each id with and without a namespace, as only the cluster knows a kind's scope."""
    for id_ in map(ObjectId.of, objects):
        yield replace(id_, namespace=id_.namespace or release.target_namespace)
        yield replace(id_, namespace="")
