"""Folders of manifests, each read once per revision."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.api.sources import Source
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm.postrender import combined
from helmrunner.release.chart import source as chart_source_module
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.manifests import content as manifests_content
from helmrunner.sources.manifests.content import FolderContent, UnreadableFolder

_REMEMBERED_FOLDERS = 128


class FolderCache:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._kustomize = context.settings.tools / "kustomize"
        self._read: dict[Hashable, FolderContent | UnreadableFolder] = {}

    async def content(self, source: Source, folder: str) -> FolderContent:
        try:
            return await self.read(source, folder)
        except UnreadableFolder as error:
            raise Blocked(
                "InvalidManifests", f"{error}. Nothing was pruned", until="event"
            ) from None
        except SourceError as error:
            raise Blocked("ArtifactFailed", f"Could not load the manifests: {error}") from error

    async def released(self, release: HelmRelease, content: FolderContent) -> list[Object]:
        """The objects after the post-renderers, which may rename or remove some."""
        if not combined.is_needed(release.spec):
            return content.objects
        return await combined.chain(self._kustomize, release.spec, content.objects)

    async def words_outside(self, source: Source, folder: str) -> frozenset[str]:
        try:
            return await manifests_content.words_outside(self._artifacts, source, folder)
        except SourceError as error:
            raise Blocked("ArtifactFailed", f"Could not load the manifests: {error}") from error

    async def read(self, source: Source, folder: str) -> FolderContent:
        artifact = chart_source_module.artifact_of(source)
        key = (source.kind, source.key, artifact.revision, artifact.digest, folder)
        known = self._read.pop(key, None)
        if known is None:
            try:
                known = await manifests_content.read(
                    self._artifacts, source, folder, kustomize=self._kustomize
                )
            except UnreadableFolder as error:
                known = error
        self._read[key] = known
        if len(self._read) > _REMEMBERED_FOLDERS:
            del self._read[next(iter(self._read))]
        if isinstance(known, UnreadableFolder):
            raise known.with_traceback(None)
        return known


def ids_of(objects: list[Object], release: HelmRelease) -> Iterator[ObjectId]:
    """Each object counts as being in either scope, since only the cluster knows its kind's."""
    for id_ in map(ObjectId.of, objects):
        yield replace(id_, namespace=id_.namespace or release.target_namespace)
        yield replace(id_, namespace="")
