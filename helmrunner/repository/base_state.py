"""What stays as the base has it, because Flux would not apply or not delete it."""

from collections.abc import Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import Kustomization
from helmrunner.api.resources import HELM_RELEASE, SECRET, ObjectRef
from helmrunner.files.kinds import RESOURCES
from helmrunner.repository import placeholders, pruning
from helmrunner.repository.cluster import ClusterFiles, id_of, listed, ref_of
from helmrunner.repository.objects import Checked, Objects


def applied_by(
    owner: Kustomization | HelmRelease, wanted: list[Checked], before: Objects
) -> tuple[list[Checked], list[str]]:
    """The objects that the owner would have, and warnings that go on from its name."""
    old = before.by_id
    if owner.spec.suspend:
        kept = {id_: each for id_, each in old.items() if each.applied.owner == ref_of(owner)}
        new = {each.id: each.applied for each in wanted}
        waiting = [
            i for i in kept | new if i not in kept or kept[i].applied.differs_from(new.get(i))
        ]
        warning = f"is suspended, so the changes to {listed([*map(str, waiting)])} wait"
        return list(kept.values()), [warning] if waiting else []
    found, warnings = [], []
    for each in wanted:
        was = old.get(each.id)
        why = pruning.why_not_applied(each.applied.body, exists=bool(was))
        if not (why and isinstance(owner, Kustomization)):
            found.append(each)
            continue
        found += [was] if was else []
        if each.applied.differs_from(was.applied if was else None):
            warnings.append(f"does not apply the change to {each.id}, since {why}")
    return found, warnings


def staying(before: Objects, after: ClusterFiles) -> Iterator[tuple[Checked, str]]:
    """The Kustomizations that an owner drops without deleting them, each with the reason."""
    for id_, why in pruning.removed(before.applied, after).items():
        model, owner = before.by_id[id_].model, before.by_id[id_].applied.owner
        is_top = owner is None or id_of(owner) in after.applied
        if why and is_top and isinstance(model, Kustomization) and not model.spec.kube_config:
            yield before.by_id[id_], why


def left_behind(before: Objects, after: ClusterFiles) -> tuple[list[Checked], set[ObjectRef]]:
    """The sources and values that only the base has: those that stay, and the deleted ones."""
    removed = pruning.removed(before.applied, after)
    kept, deleted = [], set()
    for id_, each in before.by_id.items():
        if removed.get(id_) == "":
            if secret := placeholders.made_by(each.applied.body):
                deleted.add(ObjectRef(SECRET.kind, secret))
            elif each.ref:
                deleted.add(each.ref)
        elif id_ not in after.applied and each.ref and each.ref.kind in RESOURCES:
            kept += [each] if each.ref.kind != HELM_RELEASE.kind else []
    return kept, deleted
