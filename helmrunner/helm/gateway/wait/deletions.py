"""Follows the objects that are deleted during a wait, and makes their DELETED events."""

import contextlib
from collections.abc import Iterable
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import JOB, Key, Object
from helmrunner.helm.gateway.messages import Address, Collection, Request, is_complete_list
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.health import Health, Status
from helmrunner.release.objects.manifest import ObjectId


class PendingDeletions:
    """Deleted objects that still exist. One is awaited once Helm has read it again."""

    def __init__(self) -> None:
        self._deleted: dict[Collection, dict[str, ObjectId]] = {}
        self.awaited: dict[ObjectId, Health] = {}

    def add(self, collection: Collection, obj: Object) -> None:
        if "deletionTimestamp" in obj["metadata"]:
            self._deleted.setdefault(collection, {})[obj["metadata"]["name"]] = ObjectId.of(obj)

    def note(self, collection: Collection, name: str, obj: Object | None) -> None:
        if (id_ := self._deleted.get(collection, {}).get(name)) is None:
            return
        if obj is None or "deletionTimestamp" not in obj["metadata"]:
            del self._deleted[collection][name]
            self.awaited.pop(id_, None)
            return
        finalizers = ", ".join(obj["metadata"].get("finalizers") or [])
        blocked = f", but is held by finalizer {finalizers}" if finalizers else ""
        self.awaited[id_] = Health(Status.TERMINATING, f"it is being deleted{blocked}")

    def note_list(self, collection: Collection, items: Iterable[Object], complete: bool) -> None:
        listed = {item["metadata"]["name"]: item for item in items}
        for name in list(self._deleted.get(collection, ())):
            if complete or name in listed:
                self.note(collection, name, listed.get(name))


class DeletedEvent:
    """Sends Helm's waiter a DELETED event as soon as the one object that it deleted is gone.

    From a list alone, the waiter notices only at its next poll, 100 ms later, and it waits twice
    per hook. After several deletions there is no event, as it would take the first for all of them.
    """

    def __init__(self) -> None:
        self._deleted: set[Address] = set()
        self._events: dict[Collection, bytes] = {}

    def note_write(self, request: Request) -> None:
        self._events.clear()
        if request.method == "DELETE" and request.address:
            self._deleted.add(request.address)
        else:
            self._deleted.clear()

    def note_list(self, request: Request, listing: Object) -> None:
        """Prepares the event if the list, as the waiter gets it, lacks the deleted object."""
        deleted, self._deleted = self._deleted, set()
        if len(deleted) != 1 or request.address is None or not is_complete_list(request, listing):
            return
        (address,) = deleted
        listed = (item["metadata"]["name"] for item in listing.get("items") or ())
        if address.collection != request.address.collection or address.object_name in listed:
            return
        name, namespace = address.object_name, unquote(address.namespace)
        version = listing["metadata"].get("resourceVersion", "")
        metadata = {"name": name, "namespace": namespace, "resourceVersion": version}
        kind = listing["kind"].removesuffix("List")
        gone = {"apiVersion": listing["apiVersion"], "kind": kind, "metadata": metadata}
        self._events[address.collection] = orjson.dumps({"type": "DELETED", "object": gone})

    def take_event(self, request: Request) -> bytes | None:
        """The event for the watch that follows the list, if there is one."""
        return self._events.pop(request.address.collection, None) if request.address else None


async def deletion_event(kube: KubeClient, last_seen: Object) -> Object:
    """Replays the event of a Job that its TTL deleted. If the server lacks it, uses `last_seen`."""
    namespace, name = Key.of(last_seen)
    since, by_name = last_seen["metadata"]["resourceVersion"], f"metadata.name={name}"
    events = kube.watch(JOB, namespace, resource_version=since, fields=by_name, seconds=5)
    try:
        async with contextlib.aclosing(events):
            async for type_, job in events:
                if type_ == "DELETED":
                    return {"type": type_, "object": job}
    except errors.KubeError as error:
        if error.transient:
            raise
    return {"type": "DELETED", "object": last_seen}
