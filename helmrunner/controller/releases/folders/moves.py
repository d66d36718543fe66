"""Whether an object that a folder has lost has moved to another folder of the same repository."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.api.sources import SOURCE_KINDS, Source
from helmrunner.controller.context import Context
from helmrunner.controller.releases.folders import cache
from helmrunner.controller.releases.folders.cache import FolderCache
from helmrunner.helm.errors import ActionAborted
from helmrunner.release import annotations
from helmrunner.release.chart import from_folder
from helmrunner.release.chart.source import reference_of
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sources.errors import SourceError
from helmrunner.sources.manifests.content import UnreadableFolder

_FILTERS = ("ignore", "sparseCheckout", "include", "prefix")
_IS_PARENT = "is-parent"


@dataclass
class MovedObjects:
    desired: dict[ObjectId, Key] = field(default_factory=dict)
    """The objects in other folders, each with its parent release."""
    unknown: dict[Key, str] = field(default_factory=dict)
    """Parent releases whose desired objects are unknown, with the reason."""
    unreadable: set[Key] = field(default_factory=set)
    mentioned: frozenset[str] = frozenset()
    """The words in the repository outside this folder. Only read if a folder is unreadable."""

    def new_parent(self, id_: ObjectId) -> Key | None:
        return self.desired.get(id_.unversioned)

    def why_uncertain(self, id_: ObjectId) -> str | None:
        unreadable = self.unreadable if id_.name in self.mentioned else ()
        reasons = dict.fromkeys(unreadable, "whose folder cannot be read") | self.unknown
        if from_folder.is_child(id_):
            reasons.pop(Key(id_.namespace, id_.name), None)
        return next((f"it may be moving to {key}, {why}" for key, why in reasons.items()), None)


@dataclass(frozen=True)
class MoveFinder:
    context: Context
    folders: FolderCache

    def __post_init__(self) -> None:
        store = self.context.store(HelmRelease)
        store.index(
            _IS_PARENT, lambda release: [] if annotations.folder(release) is None else [True]
        )

    async def find(self, release: HelmRelease) -> MovedObjects:
        """Reads the other parents' folders, also of those that this commit creates or changes."""
        moves, own_folder = MovedObjects(), annotations.folder(release)
        ours = self._source_of(release)
        if ours is None or ours.status.artifact is None:
            return moves
        visited = {(release.key, own_folder)}
        parents = [(parent, False) for parent in await self._releases() if not _is_deleted(parent)]
        for parent, is_from_files in parents:
            folder = annotations.folder(parent)
            same_cluster = parent.spec.kube_config == release.spec.kube_config
            if folder is None or (parent.key, folder) in visited or not same_cluster:
                continue
            # A parent that is only a file yet may be arriving together with its source.
            theirs = self._source_of(parent) or (ours if is_from_files else None)
            if theirs is None or _origin(theirs) != _origin(ours):
                continue
            visited.add((parent.key, folder))
            if parent.key != release.key or not _is_deleted(release):
                objects = await self._read_folder(
                    moves, parent, folder, _sources_to_read(theirs, ours)
                )
                parents += [(found, True) for found in _parents_among(objects, parent)]
                if _may_differ(theirs, ours):
                    moves.unknown[parent.key] = "whose source is at another revision"
        if moves.unreadable:
            moves.mentioned = await self.folders.words_outside(ours, own_folder or "")
        return moves

    async def _read_folder(
        self, moves: MovedObjects, parent: HelmRelease, folder: str, sources: list[Source]
    ) -> list[Object]:
        objects: list[Object] = []
        for source in sources:
            try:
                content = await self.folders.read(source, folder)
                objects += await self.folders.released(parent, content)
            except (UnreadableFolder, ActionAborted):
                moves.unreadable.add(parent.key)
            except SourceError:
                moves.unknown[parent.key] = "whose source cannot be read"
        moves.desired |= {id_.unversioned: parent.key for id_ in cache.ids_of(objects, parent)}
        return objects

    async def _releases(self) -> list[HelmRelease]:
        store = self.context.store(HelmRelease)
        if not store.selector.text:
            return list(filter(None, map(store.get, sorted(store.lookup(_IS_PARENT, True)))))
        listed = await self.context.kube.list(HELM_RELEASE, store.namespace)  # Other shards' too.
        return list(_parsed(listed))

    def _source_of(self, release: HelmRelease) -> Source | None:
        kind, key = reference_of(release)
        store = self.context.stores.get(SOURCE_KINDS[kind])
        return store.get(key) if store else None


def _sources_to_read(theirs: Source, ours: Source) -> list[Source]:
    """Both are read if their revisions differ, because either may be the newer one."""
    if theirs.status.artifact is None:
        return [ours]
    return [theirs] if _revision(theirs) == _revision(ours) else [theirs, ours]


def _may_differ(theirs: Source, ours: Source) -> bool:
    """Whether their next artifact may have files that ours leaves out."""
    filters = [[source.spec.dump().get(name) for name in _FILTERS] for source in (theirs, ours)]
    by_commit = ours.kind != "Bucket"  # A Bucket's revision depends on the filters.
    return by_commit and _revision(theirs) != _revision(ours) and filters[0] != filters[1]


def _parents_among(objects: list[Object], parent: HelmRelease) -> Iterator[HelmRelease]:
    placed = {"namespace": parent.target_namespace}
    return _parsed(
        [
            obj | {"metadata": placed | manifest.metadata_of(obj)}
            for obj in objects
            if from_folder.is_child(ObjectId.of(obj))
        ]
    )


def _parsed(objects: list[Object]) -> Iterator[HelmRelease]:
    for obj in objects:
        with contextlib.suppress(pydantic.ValidationError):  # The API server refuses it too.
            yield HelmRelease.parse(obj)


def _is_deleted(release: HelmRelease) -> bool:
    return bool(release.metadata.deletion_timestamp)


def _revision(source: Source) -> str | None:
    return source.status.artifact.revision if source.status.artifact else None


def _origin(source: Source) -> object:
    spec = source.spec.dump()
    place = [spec.get(name) for name in ("url", "ref", "endpoint", "bucketName")]
    return source.kind, place if any(place) else source.key
