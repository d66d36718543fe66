"""The findings of the objects that Kustomizations and parents apply, or that `-f` names itself."""

from collections import defaultdict
from dataclasses import replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, ObjectRef
from helmrunner.preview.findings import Finding, apis, data, immutable, in_order, masked, review
from helmrunner.preview.findings.transition import Transition, at
from helmrunner.preview.offline.plain_diff import masker_of
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository import pruning
from helmrunner.repository.change import Change
from helmrunner.repository.cluster import Applied, ClusterFiles, id_of

_FORCE = "kustomize.toolkit.fluxcd.io/force"


def by_owner(
    change: Change, secrets: frozenset[str], kube_version: str = "", served: tuple[str, ...] = ()
) -> dict[ObjectRef | None, tuple[Finding, ...]]:
    """Looks at the whole cluster, since a role and its binding may have different owners."""
    before, after = change.before.applied, change.after.applied
    transitions = {id_: _of(before.get(id_), new, change.after) for id_, new in after.items()}
    for id_, why_kept in change.removed.items():
        body = before[id_].body
        transitions[id_] = Transition(ObjectId.of(body), body, body if why_kept else None)
    changed = (each for each in transitions.values() if each.changes)
    found = [*review.of_transitions([*transitions.values()])]
    found += apis.removed(changed, kube_version, served)
    keys = {each.id: id_ for id_, each in transitions.items()}
    own = defaultdict[ObjectRef | None, list[Finding]](list)
    # A removed release has a diff of its own.
    for finding in (each for each in found if each.kind != data.RELEASE_DELETED):
        assert finding.object is not None
        id_ = keys[finding.object]
        bodies = [side[id_].body for side in (before, after) if id_ in side]
        own[(after.get(id_) or before[id_]).owner] += masked([finding], masker_of(bodies, secrets))
    return {owner: in_order(each) for owner, each in own.items()}


def _of(old: Applied | None, new: Applied, cluster: ClusterFiles) -> Transition:
    id_, before = ObjectId.of(new.body), old.body if old else None
    by_parent = new.owner is not None and new.owner.kind == HELM_RELEASE.kind
    if not by_parent and pruning.why_not_applied(new.body, exists=bool(old)):
        return Transition(id_, before, before)
    fields = immutable.changed(before, new.body) if before else ()
    each = Transition(id_, before, new.body, immutable=fields)
    if not (fields and before):
        return each
    owner = cluster.applied.get(id_of(new.owner)) if new.owner else None
    body = owner.body if owner else {}
    if by_parent:
        parent = HelmRelease.parse(body)
        recreates = review.may_recreate(parent, manifest.marked_for(before, parent), new.body)
    else:  # A Kustomization recreates any kind, a claim too.
        marks = manifest.annotations_of(new.body) | manifest.labels_of(new.body)
        recreates = at(body, "spec", "force") is True or str(marks.get(_FORCE)).lower() == "enabled"
    why = f"to change {', '.join(fields)}"
    return replace(each, recreated=why, orphans=by_parent) if recreates else each
