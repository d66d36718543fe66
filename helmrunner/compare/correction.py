"""Corrects the drift of a live object, without a new Helm revision."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from helmrunner.api.resources import Object, Resource
from helmrunner.compare.comparison import Comparison, ComparisonState, FieldChange
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.objects import Located
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.release.objects import fields, manifest, merge

_CO_OWNER = "helmrunner-origin"


async def correct(
    kube: KubeClient, resource: Resource, found: Comparison, changes: Sequence[FieldChange]
) -> Object:
    """Writes only these fields. Raises Conflict if the object changed since it was compared."""
    live, id_ = found.live, found.id
    assert live and found.predicted, "a cached comparison has no bodies"
    # A merge patch could not remove one item's field, and an apply would claim ignored ones.
    target = merge.without_filled_in(found.predicted, live)
    paths = [c.path for c in changes if fields.get(target, c.path) != fields.get(live, c.path)]
    patch = fields.patch(live, target, paths)
    guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": found.resource_version}
    return await kube.patch(resource, id_.namespace, id_.name, [*patch, guard], kind="json")


def must_share_labels(located: Located, found: Comparison) -> bool:
    """Whether the origin labels need a second field manager, or Flux would see them as drift."""
    in_manifest = manifest.origin_of(manifest.labels_of(located.body)) is not None
    unchanged = found.state is ComparisonState.UNCHANGED
    return unchanged and not in_manifest and _CO_OWNER not in found.managers


async def share_labels(
    kube: KubeClient, resource: Resource, found: Comparison, labels: dict[str, str]
) -> Comparison:
    live = await kube.get(resource, found.id.namespace, found.id.name, metadata_only=True)
    # The uid keeps the apply from recreating an object that has just been deleted.
    metadata = {"name": found.id.name, "uid": live["metadata"]["uid"], "labels": labels}
    metadata["resourceVersion"] = found.resource_version
    claim = {"apiVersion": resource.api_version, "kind": resource.kind}
    scope = {"namespace": found.id.namespace} if found.id.namespace else {}
    written = await kube.apply(resource, claim | {"metadata": metadata | scope}, manager=_CO_OWNER)
    return replace(found, resource_version=written["metadata"]["resourceVersion"])


def is_overridden(manager: str, prefixes: Collection[str]) -> bool:
    return manager != FIELD_MANAGER and any(manager.startswith(p) for p in prefixes if p)


async def take_over(
    kube: KubeClient, resource: Resource, live: Object, prefixes: Collection[str]
) -> None:
    """Takes over these managers' fields, so that what they added counts as drift."""
    metadata = live["metadata"]
    entries = [dict(entry) for entry in metadata.get("managedFields") or []]
    for entry in entries:
        if is_overridden(entry.get("manager", ""), prefixes) and not entry.get("subresource"):
            entry.update(manager=FIELD_MANAGER, operation="Update")
    taken_over = live | {"metadata": {**metadata, "managedFields": entries}}
    if patch := rewrites.ownership_patch(taken_over):
        namespace = metadata.get("namespace", "")
        await kube.patch(resource, namespace, metadata["name"], patch, kind="json")
