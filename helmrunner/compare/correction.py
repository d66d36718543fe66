"""Putting a live object right, without a Helm revision."""

from collections.abc import Collection, Sequence

from helmrunner.api.resources import Object, Resource
from helmrunner.compare.comparison import Change, Comparison
from helmrunner.helm.gateway import rewrites
from helmrunner.kube.client import FIELD_MANAGER, KubeClient
from helmrunner.release import fields


async def restore(
    kube: KubeClient, resource: Resource, found: Comparison, changes: Sequence[Change]
) -> Object:
    """Writes only these fields. Raises Conflict if the object changed since it was compared."""
    assert found.live and found.predicted, "a remembered comparison has no bodies"
    # A merge patch could not remove one item's field, and an apply would claim ignored ones.
    patch = fields.patch(found.live, found.predicted, [change.path for change in changes])
    guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": found.resource_version}
    id_ = found.id
    return await kube.patch(resource, id_.namespace, id_.name, [*patch, guard], kind="json")


def is_overridden(manager: str, prefixes: Collection[str]) -> bool:
    return manager != FIELD_MANAGER and any(manager.startswith(p) for p in prefixes if p)


async def take_over(
    kube: KubeClient, resource: Resource, live: Object, prefixes: Collection[str]
) -> None:
    """Makes these managers' fields ours, so that what they added counts as a difference."""
    metadata = live["metadata"]
    entries = [
        {**entry, "manager": FIELD_MANAGER, "operation": "Update"}
        if is_overridden(entry.get("manager", ""), prefixes) and not entry.get("subresource")
        else entry
        for entry in metadata.get("managedFields") or []
    ]
    if patch := rewrites.ownership_patch({"metadata": {**metadata, "managedFields": entries}}):
        namespace = metadata.get("namespace", "")
        await kube.patch(resource, namespace, metadata["name"], patch, kind="json")
