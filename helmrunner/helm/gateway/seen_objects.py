"""Remembers the latest state of each object that an action read or wrote."""

from collections.abc import Mapping
from dataclasses import dataclass

from helmrunner.api.resources import Object
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request, object_in
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId


@dataclass(frozen=True)
class SeenObject:
    """A summary of the latest reply about an object."""

    kind: str = ""
    exists: bool = True
    labelled: bool = False
    split_ownership: bool = False
    """Whether its managedFields need `rewrites.ownership_patch` before an apply."""


class SeenObjects:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = labels
        self._objects: dict[Collection, dict[str, SeenObject]] = {}
        self._versions: dict[Collection, int] = {}
        self.created: set[ObjectId] = set()
        """The objects that Helm found missing and then created, as unversioned ids. No hooks."""

    def note(self, request: Request, reply: Reply) -> Object | None:
        """Records a reply, and returns the object in it."""
        address = request.address
        if address is None or address.subresource or "dryRun" in request.query:
            return None
        if not address.name and request.method != "POST":
            return None
        body = object_in(reply.body) if reply.ok else {}
        obj = body if body.get("metadata", {}).get("name") else None
        name = address.object_name or (obj["metadata"]["name"] if obj else "")
        if not name:
            return None
        known = self._objects.setdefault(address.collection, {})
        before = known.get(name)
        if obj:
            labelled = self.labels.items() <= manifest.labels_of(obj).items()
            split = rewrites.ownership_patch(obj) is not None
            known[name] = SeenObject(obj.get("kind", ""), labelled=labelled, split_ownership=split)
            if (version := obj["metadata"].get("resourceVersion", "")).isdecimal():
                newest = self._versions.get(address.collection, 0)
                self._versions[address.collection] = max(int(version), newest)
            if request.is_write and before and not before.exists and not manifest.is_hook(obj):
                self.created.add(ObjectId.of(obj).unversioned)
        elif reply.status == 404 or (reply.ok and request.method == "DELETE"):
            known[name] = SeenObject(before.kind if before else "", exists=False)
        else:
            known[name] = before or SeenObject()
        return obj

    def last_seen(self, collection: Collection, name: str) -> SeenObject | None:
        return self._objects.get(collection, {}).get(name)

    def has_split_ownership(self, address: Address) -> bool:
        seen = self.last_seen(address.collection, address.object_name)
        return seen is not None and seen.split_ownership

    def has_unread(self) -> bool:
        """Whether every request for some object has failed, so that Helm knows nothing of it."""
        return any(SeenObject() in each.values() for each in self._objects.values())

    def labels_find_all(self, collection: Collection) -> bool:
        """Whether selecting by our labels hides nothing that Helm may be waiting for."""
        seen = self._objects.get(collection, {}).values()
        return bool(seen and self.labels) and all(each.labelled or not each.exists for each in seen)

    def newest_version(self, collection: Collection) -> str:
        return str(self._versions.get(collection, ""))

    def identifiers(self) -> set[str]:
        """The names, namespaces and kinds that messages about this action may need."""
        words = {collection.namespace for collection in self._objects}
        for objects in self._objects.values():
            words |= objects.keys() | {seen.kind for seen in objects.values()}
        return words
