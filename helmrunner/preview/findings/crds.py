"""CRDs that drop a version, and CRDs that change in the chart but not in the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.resources import CRD, Object
from helmrunner.helm.crds.policy import differs as versions_differ
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, at, maps_at, texts_at
from helmrunner.release.objects.manifest import ObjectId

DROPPED = "CRDVersionDropped"
SKIPPED = "CRDSkipped"
STALE = "spec.upgrade.crds is not set, so these CRDs stay as they are: {}"
"""The warning that findings of skipped CRDs supersede."""


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    for each in transitions:
        if not (each.is_a(CRD.group, CRD.kind) and each.before and each.changes) or each.recreated:
            continue
        # Only a live CRD has a status. Any CRD's storage version is among the stored ones.
        stored = {*texts_at(each.before, "status", "storedVersions")}
        stored |= _versions(each.before, "storage")
        if lost := ", ".join(sorted(stored - _versions(each.after, "name"))):
            effect = f"drops the stored version {lost}, which the API server refuses"
            yield each.finding(DROPPED, Severity.CRITICAL, f"{effect} until it is migrated")
        elif gone := _versions(each.before, "served") - _versions(each.after, "served"):
            effect = f"stops serving {', '.join(sorted(gone))}, which manifests may still use"
            yield each.finding(DROPPED, Severity.WARNING, effect)


def differs(before: Object | None, after: Object) -> bool:
    """Whether a CRD is new, or its versions differ. Labels and annotations do not count."""
    old, new = ({"spec": {"versions": at(each, "spec", "versions")}} for each in (before, after))
    return before is None or (old != new and versions_differ(new, old))


def skipped(definition: Object, policy: CRDPolicy) -> Finding:
    id_ = replace(ObjectId.of(definition), namespace="")
    setting = f"the CRD policy {policy}, unlike CreateReplace,"
    message = f"{id_} is new or changed in the chart, but {setting} does not apply it."
    return Finding(SKIPPED, Severity.WARNING, message, id_)


def _versions(crd: Object | None, having: str) -> set[str]:
    return {str(each.get("name")) for each in maps_at(crd, "spec", "versions") if each.get(having)}
