"""Keeping Helm from deleting what is no longer the release's to delete."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request
from helmrunner.kube import errors

GONE = Reply.failure(404, "NotFound", "the object is no longer the release's")

Spare = Callable[[Object], Awaitable[bool]]
"""Given a live object that Helm is about to delete, says whether it must stay."""


class DeleteGuard:
    """To Helm, a spared object is gone, so that it does not wait for the deletion."""

    def __init__(self, spare: Spare | None, send: Callable[[Request], Awaitable[Reply]]) -> None:
        self._send = send
        self._spare = spare
        self._names: dict[Collection, set[str]] = {}

    async def instead_of_deleting(self, request: Request) -> Reply | None:
        if request.method != "DELETE" or not self._spare or not request.address:
            return None
        reply = await self._send(Request("GET", request.path))
        if not reply.ok:
            return reply
        try:
            return GONE if await self.spares(request.address, orjson.loads(reply.body)) else None
        except errors.KubeError as error:
            cause = f"cannot tell whether the object must be kept: {error}"
            return Reply.failure(503, "ServiceUnavailable", cause)

    async def spares(self, address: Address, live: Object) -> bool:
        if not self._spare or not await self._spare(live):
            return False
        self._names.setdefault(address.collection, set()).add(unquote(address.name))
        return True

    def hides(self, address: Address) -> bool:
        return unquote(address.name) in self._names.get(address.collection, ())

    def reveal(self, address: Address) -> None:
        """Helm is writing the object again, as it does with a hook."""
        self._names.get(address.collection, set()).discard(unquote(address.name))

    def filter_list(self, collection: Collection, body: bytes) -> bytes:
        if not (names := self._names.get(collection)):
            return body
        listing = orjson.loads(body)
        items = [item for item in listing["items"] if item["metadata"]["name"] not in names]
        return orjson.dumps(listing | {"items": items})

    def hides_event(self, collection: Collection, line: bytes) -> bool:
        if not (names := self._names.get(collection)):
            return False
        return orjson.loads(line)["object"].get("metadata", {}).get("name") in names
