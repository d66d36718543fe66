"""Data at risk: objects that hold data, and that are deleted or recreated."""

from collections.abc import Iterator, Sequence

from helmrunner.api.resources import CRD, HELM_RELEASE, Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, at, maps_at
from helmrunner.release.objects import immutability
from helmrunner.release.objects.manifest import ObjectId

DELETED = "DataDeleted"
RELEASE_DELETED = "ReleaseDeleted"
DELETIONS = (DELETED, RELEASE_DELETED)

_LOSSES = {
    ("", "PersistentVolumeClaim"): "which can delete its volume",
    ("", "PersistentVolume"): "which can delete its storage",
    ("", "Namespace"): "which deletes all that it contains",
    (CRD.group, CRD.kind): "which deletes every object of its kind",
}


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    for each in transitions:
        if each.before is None or not (each.recreated or (each.after is None and not each.hook)):
            continue
        if each.is_a(HELM_RELEASE.group, HELM_RELEASE.kind) and each.after is None:
            effect = "is deleted, which uninstalls objects that this diff does not list"
            yield each.finding(RELEASE_DELETED, Severity.CRITICAL, effect)
        elif not (loss := _loss(each, each.before)):
            continue
        elif each.recreated:
            effect = f"is deleted and created again {each.recreated}, {loss[1]}"
            yield each.finding("DataRecreated", loss[0], effect)
        else:
            yield each.finding(DELETED, loss[0], f"is deleted, {loss[1]}")


def holds_data(each: Transition) -> bool:
    return (each.id.group, each.id.kind) in _LOSSES or each.is_a("apps", "StatefulSet")


def _loss(each: Transition, before: Object) -> tuple[Severity, str] | None:
    if loss := loss_of(each.id):
        return Severity.CRITICAL, loss
    if not holds_data(each):
        return None
    if each.orphans:
        if each.after and immutability.orphans_pods(before, each.after):
            return Severity.CRITICAL, "which leaves its Pods running without an owner"
        if claim_names(before) - claim_names(each.after):
            return Severity.CRITICAL, "which leaves claims behind that it no longer mounts"
        return Severity.WARNING, "which keeps its Pods and its claims as they are"
    if not claim_names(before):
        return Severity.WARNING, "which stops its Pods"
    if deletes_claims(before):
        return Severity.CRITICAL, "which deletes its claims too"
    return Severity.CRITICAL, "which stops its Pods and leaves its claims behind"


def loss_of(id_: ObjectId) -> str:
    """What goes with an object of this kind, as a clause. Empty for most kinds."""
    return _LOSSES.get((id_.group, id_.kind), "")


def deletes_claims(stateful_set: Object) -> bool:
    policy = at(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    return bool(policy == "Delete")


def claim_names(obj: Object | None) -> set[str]:
    return {str(at(e, "metadata", "name")) for e in maps_at(obj, "spec", "volumeClaimTemplates")}
