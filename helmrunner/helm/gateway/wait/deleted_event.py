"""Telling Helm's waiter at once that the one object which it deleted is gone.

From a list alone it learns that only at its next poll, 100 ms later, and it waits like this
twice for each hook. With several objects it would take the first one's event for all of them.
"""

from urllib.parse import unquote

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Address, Collection, Request, is_whole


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
        """Takes in a list as the waiter is shown it."""
        deleted, self._deleted = self._deleted, set()
        if len(deleted) != 1 or request.address is None:
            return
        (address,) = deleted
        if address.collection != request.address.collection:
            return
        name = unquote(address.name)
        if not is_whole(request, listing):
            return
        if any(item["metadata"]["name"] == name for item in listing.get("items") or ()):
            return
        metadata = {
            "name": name,
            "namespace": unquote(address.namespace),
            "resourceVersion": listing["metadata"].get("resourceVersion", ""),
        }
        kind = listing["kind"].removesuffix("List")
        gone = {"apiVersion": listing["apiVersion"], "kind": kind, "metadata": metadata}
        self._events[address.collection] = orjson.dumps({"type": "DELETED", "object": gone})

    def take_event(self, request: Request) -> bytes | None:
        """For the watch that follows the list."""
        return self._events.pop(request.address.collection, None) if request.address else None
