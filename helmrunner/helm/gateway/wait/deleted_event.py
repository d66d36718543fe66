"""Sends Helm's waiter a DELETED event as soon as the one object that it deleted is gone.

From a list alone, the waiter notices only at its next poll, 100 ms later, and it waits twice for
each hook. After several deletions there is no event, as it would take the first for all of them.
"""

from urllib.parse import unquote

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Address, Collection, Request, is_complete_list


class DeletedEvent:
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
        metadata = {
            "name": address.object_name,
            "namespace": unquote(address.namespace),
            "resourceVersion": listing["metadata"].get("resourceVersion", ""),
        }
        kind = listing["kind"].removesuffix("List")
        gone = {"apiVersion": listing["apiVersion"], "kind": kind, "metadata": metadata}
        self._events[address.collection] = orjson.dumps({"type": "DELETED", "object": gone})

    def take_event(self, request: Request) -> bytes | None:
        """The event for the watch that follows the list, if there is one."""
        return self._events.pop(request.address.collection, None) if request.address else None
