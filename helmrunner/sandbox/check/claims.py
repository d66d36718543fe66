"""Finds the PersistentVolumeClaims that a change has deleted."""

from collections.abc import Collection

from helmrunner.api.resources import PERSISTENT_VOLUME_CLAIM, Object
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sandbox.check import updates
from helmrunner.sandbox.check.objects import Objects

Claims = dict[str, Object]
"""By uid, since a claim that is created again has a new, empty volume."""


async def lasting(objects: Objects) -> Claims:
    """The claims that are not being deleted, nor about to be by the garbage collector."""
    found = await objects.kube.list(PERSISTENT_VOLUME_CLAIM, metadata_only=True)
    return {each["metadata"]["uid"]: each for each in found if await _lasts(objects, each)}


async def report_deleted(
    objects: Objects, before: Claims, pruned_namespaces: Collection[str], report: updates.Report
) -> None:
    now = await lasting(objects)
    for uid, claim in before.items():
        id_, release = ObjectId.of(claim), manifest.origin_of(manifest.labels_of(claim))
        if id_.namespace in pruned_namespaces:
            cause = f"the change prunes Namespace '{id_.namespace}', and so deletes this claim"
        elif uid not in now:
            of = f" of HelmRelease '{release}'" if release else ""
            again = id_ in map(ObjectId.of, now.values())
            cause = f"the change deletes this claim{of}{', and creates an empty one' * again}"
        else:
            continue
        report(updates.failure(id_, cause))


async def _lasts(objects: Objects, obj: Object) -> bool:
    metadata = obj["metadata"]
    if metadata.get("deletionTimestamp"):
        return False
    for owner in metadata.get("ownerReferences", ()):
        named = {"name": owner["name"], "namespace": metadata.get("namespace")}
        live = await objects.find(ObjectId.of(owner | {"metadata": named}))
        if live and live["metadata"]["uid"] == owner["uid"]:
            return not live["metadata"].get("deletionTimestamp")
    return not metadata.get("ownerReferences")
