"""Why an object stays when its release drops it. Actions and previews share this decision."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.release import annotations
from helmrunner.release.chart import from_folder
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

BY_POLICY = "helm.sh/resource-policy is keep"
NOT_MADE = "the release never made it"
HOLDS_DATA = "it is left over from an earlier revision, but deleting it can lose data"


@dataclass(frozen=True)
class Stated:
    """What a release's records say of an object."""

    keep: bool = False
    """Whether the manifest has the resource policy on it, or on the List around it."""
    leftover: bool = False
    """Whether Helm would overlook it, as it is not in the manifest that Helm works from."""
    failed_since: str = ""
    """If no good revision holds it: the earliest time at which a failed one can have made it."""


@dataclass(frozen=True)
class Folder:
    """Marks a release that was made from a folder of manifests."""

    parent: Key | None
    """The parent HelmRelease. It is None for a remote cluster, where a namesake is just a child."""
    replacing: bool = False
    """Whether it is uninstalled only because its target changes."""

    @classmethod
    def of(cls, parent: HelmRelease, *, replacing: bool = False) -> "Folder":
        return cls(None if parent.spec.kube_config else parent.key, replacing)


def why_kept(
    live: Object,
    release: Key | None,
    stated: Stated | None = None,
    *,
    folder: Folder | None = None,
    origin: Key | None = None,
) -> str:
    """Why the object is kept, or empty if it is to be deleted.

    `release` is the Helm release's namespace and name, and `origin` is the HelmRelease's. Without a
    live object, pass the manifest's own and no `stated`.
    """
    stated, owner = stated or Stated(), manifest.helm_release_of(live)
    if release and owner not in (None, release):
        return f"it now belongs to Helm release {owner}"
    if stated.keep or manifest.is_kept(live):
        return BY_POLICY
    if (stated.leftover or stated.failed_since) and not is_marked(live, origin):
        return NOT_MADE
    if stated.leftover and live["metadata"].get("creationTimestamp", "") < stated.failed_since:
        return "a failed revision took it over, but did not make it"
    if folder and (why := why_folder_keeps(live, folder)):
        return why
    return HOLDS_DATA if stated.leftover and _is_protected(live) else ""


def why_folder_keeps(live: Object, folder: Folder) -> str:
    id_ = ObjectId.of(live)
    if from_folder.is_child(id_) and (id_.namespace, id_.name) == folder.parent:
        return "a parent does not prune itself"
    if folder.replacing and (from_folder.is_child(id_) or from_folder.needs_prune_annotation(id_)):
        return f"a change of target deletes no {id_.kind}"
    if _is_protected(live):
        return f'a {id_.kind} is pruned only with the annotation {annotations.PRUNE}: "true"'
    return ""


def why_child_blocks(child: Object) -> str:
    """Why a folder's HelmRelease is not pruned yet, which holds up its parent's deletion."""
    leaves_release = manifest.annotations_of(child).get(annotations.CASCADE) == "false"
    if child.get("spec", {}).get("suspend") and not leaves_release:
        return "it is suspended, and would leave its release behind"
    return ""


def is_marked(live: Object, origin: Key | None = None) -> bool:
    """Whether a release has written the object. A hook has only the origin labels."""
    labelled = manifest.origin_of(manifest.labels_of(live))
    return bool(manifest.helm_release_of(live) or (labelled and origin in (None, labelled)))


def _is_protected(live: Object) -> bool:
    needs_annotation = from_folder.needs_prune_annotation(ObjectId.of(live))
    return needs_annotation and not from_folder.may_be_pruned(live)
