"""Folders of manifests: what each defines, and whether an object has moved to another."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.api.sources import SOURCE_KINDS, Source
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm import postrender
from helmrunner.helm.errors import Refusal
from helmrunner.release import annotations, chart_source, folder_chart, manifest
from helmrunner.release.manifest import ObjectId
from helmrunner.sources import folder_content
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.folder_content import FolderContent, UnreadableFolder

_REMEMBERED_FOLDERS = 128


@dataclass
class Claims:
    """What the other releases of the same repository want at its present revision."""

    wanted: dict[ObjectId, Key] = field(default_factory=dict)
    unreadable: dict[Key, frozenset[str] | None] = field(default_factory=dict)
    """With the names that each one's files mention, or None if even those are unknown."""

    def claimant(self, id_: ObjectId) -> Key | None:
        return self.wanted.get(id_.unversioned)

    def possible_claimant(self, id_: ObjectId) -> Key | None:
        doubts = self.unreadable.items()
        return next((key for key, words in doubts if words is None or id_.name in words), None)


class Folders:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._context = context
        self._artifacts = artifacts
        self._kustomize = context.settings.tools / "kustomize"
        self._read: dict[Hashable, FolderContent | UnreadableFolder] = {}

    async def content(self, source: Source, folder: str) -> FolderContent:
        try:
            return await self._content(source, folder)
        except UnreadableFolder as error:
            raise Blocked(
                "InvalidManifests", f"{error}. Nothing was pruned", until="event"
            ) from None
        except SourceError as error:
            raise Blocked("ArtifactFailed", f"Could not load the manifests: {error}") from error

    async def released(self, release: HelmRelease, content: FolderContent) -> list[Object]:
        """The objects after the post-renderers, which may rename or remove some."""
        if not postrender.is_needed(release.spec):
            return content.objects
        return await postrender.chain(self._kustomize, release.spec, content.objects)

    async def claims(self, release: HelmRelease) -> Claims:
        """Also asks the parents that the same commit is about to create or redirect."""
        claims = Claims()
        ours = self._source_of(release)
        if ours is None or ours.status.artifact is None:
            return claims
        visited = {(release.key, annotations.folder(release))}
        parents = [p for p in self._context.store(HelmRelease).values() if not _is_going(p)]
        for parent in parents:
            folder = annotations.folder(parent)
            same_cluster = parent.spec.kube_config == release.spec.kube_config
            if folder is None or (parent.key, folder) in visited or not same_cluster:
                continue
            visited.add((parent.key, folder))
            # A source that is not there may be arriving with this commit.
            theirs = self._source_of(parent) or ours
            if _origin(theirs) != _origin(ours) or (
                parent.key == release.key and _is_going(release)
            ):
                continue
            try:
                objects = await self._wanted_by(parent, folder, theirs, ours)
            except (UnreadableFolder, SourceError, Refusal) as error:
                claims.unreadable[parent.key] = getattr(error, "words", None)
                continue
            claims.wanted |= dict.fromkeys(ids_of(objects, parent), parent.key)
            parents.extend(_parents_among(objects, parent))
        return claims

    async def _wanted_by(
        self, parent: HelmRelease, folder: str, theirs: Source, ours: Source
    ) -> list[Object]:
        artifact = theirs.status.artifact
        if artifact is None or artifact.revision != chart_source.artifact_of(ours).revision:
            theirs = ours  # It lags behind, and will get what we have.
        return await self.released(parent, await self._content(theirs, folder))

    def _source_of(self, release: HelmRelease) -> Source | None:
        kind, key = chart_source.reference_of(release)
        store = self._context.stores.get(SOURCE_KINDS[kind])
        return store.get(key) if store else None

    async def _content(self, source: Source, folder: str) -> FolderContent:
        artifact = chart_source.artifact_of(source)
        key = (source.kind, source.key, artifact.revision, artifact.digest, folder)
        known = self._read.pop(key, None)
        if known is None:
            try:
                known = await folder_content.read(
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
    """Without versions. An object that names no namespace counts as being in either scope."""
    for id_ in (ObjectId.of(obj).unversioned for obj in objects):
        yield replace(id_, namespace=id_.namespace or release.target_namespace)
        yield replace(id_, namespace="")


def _parents_among(objects: list[Object], parent: HelmRelease) -> Iterator[HelmRelease]:
    for obj in objects:
        if folder_chart.is_child(id_ := ObjectId.of(obj)):
            namespace = {"namespace": id_.namespace or parent.target_namespace}
            try:
                yield HelmRelease.parse(obj | {"metadata": manifest.metadata_of(obj) | namespace})
            except pydantic.ValidationError:
                continue  # The API server will refuse it too.


def _is_going(release: HelmRelease) -> bool:
    return bool(release.metadata.deletion_timestamp)


def _origin(source: Source) -> object:
    spec = source.spec.dump()
    place = [spec.get(name) for name in ("url", "ref", "endpoint", "bucketName")]
    return source.kind, place if any(place) else source.key
