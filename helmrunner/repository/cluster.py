"""What the files put in one cluster, once their Kustomizations and parents are followed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import HELM_RELEASE, Key, Object, ObjectRef
from helmrunner.files.read import InputFiles
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.tree import Tree


@dataclass(frozen=True)
class Applied:
    body: Object = field(repr=False)
    """The object as it is applied. It is not masked."""
    place: str
    """The file and line that it came from."""
    owner: ObjectRef | None = None
    """The Kustomization or the parent HelmRelease that applies it. None if `-f` names it."""


@dataclass(frozen=True)
class ClusterFiles:
    name: str
    """Empty, unless the files have several clusters."""
    files: InputFiles
    """The same objects as `applied`, checked, and with placeholders for the unknown Secrets."""
    applied: Mapping[ObjectId, Applied] = field(default_factory=dict, repr=False)
    """By their ids without a version. An owner comes before its objects."""
    kustomizations: Mapping[Key, Kustomization] = field(default_factory=dict, repr=False)
    local: Mapping[ObjectRef, Tree] = field(default_factory=dict, repr=False)
    """The sources that cannot be fetched: the checkout, and what ArtifactGenerators make.

    The source object itself need not be among the files.
    """
    errors: tuple[str, ...] = ()
    """What could not be followed, each with its file. Masked."""
    warnings: tuple[str, ...] = ()
    release_warnings: Mapping[Key, tuple[str, ...]] = field(default_factory=dict)
    """What limits the preview of each release, such as a placeholder in its values."""
    failed: frozenset[ObjectRef] = frozenset()
    """The owners whose objects are unknown."""
    folder: str = ""
    """The path that Flux was bootstrapped with, if the files are a cluster's."""
    remote: bool = False
    """Whether a Kustomization's `kubeConfig` sends these objects to another cluster."""

    def owner_of(self, release: HelmRelease) -> ObjectRef | None:
        found = self.applied.get(id_of(ObjectRef(HELM_RELEASE.kind, release.key)))
        return found.owner if found else None


def id_of(owner: ObjectRef) -> ObjectId:
    """The id in `applied` of a Kustomization or a HelmRelease."""
    resource = HELM_RELEASE if owner.kind == HELM_RELEASE.kind else Kustomization.resource
    return ObjectId(resource.group, "", owner.kind, *owner.key)
