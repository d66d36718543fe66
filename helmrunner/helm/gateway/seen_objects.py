"""What an action has seen of each object that it touched."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId


@dataclass(frozen=True)
class SeenObject:
    """The latest reply about an object."""

    kind: str = ""
    exists: bool = True
    labelled: bool = False
    split_ownership: bool = False


class SeenObjects:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = labels
        self._sightings: dict[Collection, dict[str, SeenObject]] = {}
        self._versions: dict[Collection, int] = {}
        self.created: set[ObjectId] = set()
        """What Helm found missing and then made, without hooks and without versions."""

    def note(self, request: Request, reply: Reply) -> Object | None:
        """Takes in a reply, and returns the object in it."""
        address = request.address
        if address is None or address.subresource or "dryRun" in request.query:
            return None
        if not address.name and request.method != "POST":
            return None
        obj = _object_in(reply)
        name = unquote(address.name) or (obj["metadata"]["name"] if obj else "")
        if not name:
            return None
        known = self._sightings.setdefault(address.collection, {})
        before = known.get(name)
        if obj:
            known[name] = self._sight(obj)
            self._note_version(address.collection, obj)
            if request.is_write and before and not before.exists and not manifest.is_hook(obj):
                self.created.add(ObjectId.of(obj).unversioned)
        elif reply.status == 404 or (reply.ok and request.method == "DELETE"):
            known[name] = SeenObject(before.kind if before else "", exists=False)
        else:
            known[name] = before or SeenObject()
        return obj

    def last_seen(self, collection: Collection, name: str) -> SeenObject | None:
        return self._sightings.get(collection, {}).get(name)

    def has_split_ownership(self, address: Address) -> bool:
        sighting = self.last_seen(address.collection, unquote(address.name))
        return sighting is not None and sighting.split_ownership

    def has_unread(self) -> bool:
        """Whether every request for some object has failed, so that Helm knows nothing of it."""
        return any(SeenObject() in each.values() for each in self._sightings.values())

    def labels_find_all(self, collection: Collection) -> bool:
        """Whether selecting by our labels hides nothing that Helm may be waiting for."""
        sightings = self._sightings.get(collection)
        if not sightings or not self._labels:
            return False
        return all(seen.labelled or not seen.exists for seen in sightings.values())

    def newest_version(self, collection: Collection) -> str:
        return str(self._versions.get(collection, ""))

    def identifiers(self) -> set[str]:
        """The names, namespaces and kinds that messages about this action may need."""
        words = {collection.namespace for collection in self._sightings}
        for sightings in self._sightings.values():
            words |= sightings.keys() | {seen.kind for seen in sightings.values()}
        return words

    def _sight(self, obj: Object) -> SeenObject:
        return SeenObject(
            kind=obj.get("kind", ""),
            labelled=self._labels.items() <= (obj["metadata"].get("labels") or {}).items(),
            split_ownership=rewrites.ownership_patch(obj) is not None,
        )

    def _note_version(self, collection: Collection, obj: Object) -> None:
        if (version := obj["metadata"].get("resourceVersion", "")).isdecimal():
            self._versions[collection] = max(int(version), self._versions.get(collection, 0))


def _object_in(reply: Reply) -> Object | None:
    if not reply.ok:
        return None
    try:
        obj: Object = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        return None
    return obj if isinstance(obj, dict) and obj.get("metadata", {}).get("name") else None
