"""What the files put in one cluster, once their Kustomizations and parents are followed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import Key, Object, ObjectRef
from helmrunner.files.kinds import RESOURCES
from helmrunner.files.read import InputFiles
from helmrunner.release.objects.manifest import ObjectId, as_map
from helmrunner.repository.tree import Tree

_MAX_NAMES = 5


@dataclass(frozen=True)
class Applied:
    body: Object = field(repr=False)
    """The object as it is applied. It is not masked."""
    place: str
    """The file and line that it came from."""
    owner: ObjectRef | None = None
    """The Kustomization or the parent HelmRelease that applies it. None if `-f` names it."""
    ciphertext: str = ""
    """A digest of what is encrypted. `body` has a decrypted copy or placeholders in its place."""
    guessed: bool = False
    """Whether it is placeholders that stand for the ciphertext."""

    def differs_from(self, other: "Applied | None") -> bool:
        return not other or (self.body, self.ciphertext) != (other.body, other.ciphertext)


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
    complete: bool = True
    """False if one of the files that `-f` names could not be read."""
    folder: str = ""
    """The path that Flux was bootstrapped with, if the files are a cluster's."""
    path: str = ""
    """The folder that the first Kustomizations came from, whether it is a cluster's or not."""
    remote: bool = False
    """Whether a Kustomization's `kubeConfig` sends these objects to another cluster."""
    hidden: Mapping[ObjectRef, str] = field(default_factory=dict, repr=False)
    """For each object whose content the files do not show, a digest of what they say of it."""
    digests: Mapping[Key, str] = field(default_factory=dict, repr=False)
    """For each Kustomization, a digest of all that its objects are made from."""
    missing: frozenset[str] = frozenset()
    """The names of the sources and variables that a Kustomization or a parent did not find."""
    read: frozenset[str] = field(default=frozenset(), repr=False)
    """The files of the checkout that were used."""

    def defines(self, ref: ObjectRef) -> bool:
        """Whether the files have this HelmRelease, source, ConfigMap or Secret."""
        return id_of(ref) in self.applied

    def is_suspended(self, owner: ObjectRef) -> bool:
        found = self.applied.get(id_of(owner))
        return bool(found and as_map(found.body.get("spec")).get("suspend"))

    def placed(self, release: HelmRelease, errors: Iterable[str]) -> tuple[str, ...]:
        """A release's errors, with its file if `-f` has not named that."""
        found = self.applied.get(id_of(ref_of(release)))
        file = found.place.rpartition(":")[0] if found and found.owner else ""
        return tuple(e if file in e or not found else f"{found.place}: {e}" for e in errors)

    def about(self, message: str) -> str:
        return f"{self.name}: {message}" if self.name else message

    def owner_of(self, release: HelmRelease) -> ObjectRef | None:
        found = self.applied.get(id_of(ref_of(release)))
        return found.owner if found else None


EMPTY = ClusterFiles("", InputFiles([], [], {}, []))


def id_of(ref: ObjectRef) -> ObjectId:
    """The id in `applied` of a Kustomization, or of an object of a kind that `-f` takes."""
    return ObjectId(RESOURCES.get(ref.kind, Kustomization.resource).group, "", ref.kind, *ref.key)


def ref_of(obj: HelmRelease | Kustomization) -> ObjectRef:
    return ObjectRef(obj.resource.kind, obj.key)


def name_of(ref: ObjectRef) -> str:
    return f"{ref.kind} '{ref.key}'"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more
