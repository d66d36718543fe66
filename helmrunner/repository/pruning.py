"""What becomes of an object that the files no longer have. It does no I/O."""

from collections.abc import Mapping

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION, Kustomization
from helmrunner.api.resources import Object, ObjectRef
from helmrunner.release import annotations
from helmrunner.release.chart import from_folder
from helmrunner.release.objects import keep_policy, manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import Applied, ClusterFiles, id_of, name_of

_PRUNE = "kustomize.toolkit.fluxcd.io/prune"
_APPLY = "kustomize.toolkit.fluxcd.io/ssa"
_LEFT_ALONE = {"kustomize.toolkit.fluxcd.io/reconcile": "disabled", _APPLY: "ignore"}


def dropped(
    before: Mapping[ObjectId, Applied], after: ClusterFiles, *, unowned: bool = False
) -> list[ObjectId]:
    """The objects that an owner in the files no longer has, and all that those own.

    `unowned` says that the files had all of `before`, so that what has no owner counts too.
    """

    def is_dropped(id_: ObjectId, below: tuple[ObjectId, ...]) -> bool:
        if (owner := before[id_].owner) is None or id_of(owner) in (id_, *below):
            return unowned
        if id_of(owner) in after.applied:
            return owner not in after.failed
        return id_of(owner) in before and is_dropped(id_of(owner), (id_, *below))

    return [id_ for id_ in before if id_ not in after.applied and is_dropped(id_, ())]


def why_kept(
    id_: ObjectId,
    before: Mapping[ObjectId, Applied],
    after: ClusterFiles,
    decided: Mapping[ObjectId, str] | None = None,
) -> str:
    """Why an object among those `dropped` stays in the cluster. Empty if it is deleted.

    `decided` has the answer for objects without an owner, where something else decides.
    """
    obj, owner = before[id_].body, before[id_].owner
    is_flux = owner is None or owner.kind == KUSTOMIZATION.kind
    if is_flux and (why := _marked(obj, _LEFT_ALONE | {_PRUNE: "disabled"})):
        return why
    if owner is None:
        return (decided or {}).get(id_, "")
    name, now = name_of(owner), after.applied.get(id_of(owner))
    if now is None and (why := why_kept(id_of(owner), before, after, decided)):
        return f"{name} stays, since {why}"
    body = (now or before[id_of(owner)]).body
    if manifest.as_map(body.get("spec")).get("suspend"):
        return f"{name} is suspended"
    if not is_flux:
        return _why_parent_keeps(obj, owner, body, is_deleted=now is None)
    kustomization = Kustomization.parse(body)
    if now is None:
        return "" if kustomization.deletes_its_objects else f"deleting {name} deletes no objects"
    return "" if kustomization.spec.prune else f"{name} does not prune"


def removed(
    before: Mapping[ObjectId, Applied],
    after: ClusterFiles,
    decided: Mapping[ObjectId, str] | None = None,
) -> dict[ObjectId, str]:
    """What the files had and no longer have, each with why it stays."""
    gone = dropped(before, after, unowned=after.complete)
    return {id_: why_kept(id_, before, after, decided) for id_ in gone}


def why_installed(release: HelmRelease) -> str:
    """Why the Helm release stays when its HelmRelease is deleted. Empty if it is uninstalled."""
    if release.spec.suspend:
        return "it is suspended, and deleting it then uninstalls nothing"
    return "" if annotations.cascades(release) else f"{annotations.CASCADE} is false"


def why_not_applied(obj: Object, *, exists: bool) -> str:
    """Why a Kustomization does not write the object, if the object says so."""
    return _marked(obj, _LEFT_ALONE) or (_marked(obj, {_APPLY: "ifnotpresent"}) if exists else "")


def _marked(obj: Object, marks: Mapping[str, str]) -> str:
    for stated in manifest.annotations_of(obj), manifest.labels_of(obj):
        for key, value in marks.items():
            if str(stated.get(key)).casefold() == value:
                return f"it has {key}: {stated[key]}"
    return ""


def _why_parent_keeps(obj: Object, owner: ObjectRef, parent: Object, *, is_deleted: bool) -> str:
    if is_deleted and (why := why_installed(HelmRelease.parse(parent))):
        return f"{name_of(owner)} stays installed, since {why}"
    if from_folder.is_child(ObjectId.of(obj)) and manifest.as_map(obj.get("spec")).get("suspend"):
        return "a parent does not prune a suspended HelmRelease"
    return keep_policy.why_kept(obj, None, folder=keep_policy.Folder(owner.key))
