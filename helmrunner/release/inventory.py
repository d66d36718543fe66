"""`status.inventory`: the objects that a release consists of."""

from collections.abc import Iterable

from helmrunner.api.status import Inventory, InventoryEntry
from helmrunner.release.objects.manifest import ObjectId

_RBAC = "rbac.authorization.k8s.io"
_CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")


def of(objects: Iterable[ObjectId]) -> Inventory:
    entries = {}
    for each in objects:
        name = each.name.replace(":", "__") if each.group == _RBAC else each.name
        id_ = f"{each.namespace}_{name}_{each.group}_{each.kind}"
        entries[id_] = InventoryEntry(id=id_, v=each.version)
    return Inventory(entries=list(entries.values()))


def objects_in(inventory: Inventory | None) -> list[ObjectId]:
    objects = []
    for entry in inventory.entries if inventory else ():
        namespace, _, rest = entry.id.partition("_")
        if rest.count("_") >= 2:
            name, group, kind = rest.rsplit("_", 2)
            name = name.replace("__", ":") if group == _RBAC else name
            objects.append(ObjectId(group, entry.v, kind, namespace, name))
    return objects


def after_rollback(before: Inventory | None, objects: Iterable[ObjectId]) -> Inventory:
    """The inventory after a rollback, which leaves the CRDs of `crds/` where they are."""
    crds = [each for each in objects_in(before) if (each.group, each.kind) == _CRD]
    return of([*objects, *crds])
