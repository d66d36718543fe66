"""Keeps Helm from deleting an object that must stay, such as one of another release."""

from collections.abc import Awaitable, Callable, Set

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Address, Collection, Reply, Request, Send
from helmrunner.kube import errors

GONE = Reply.failure(404, "NotFound", "the object is no longer the release's")

ShouldKeep = Callable[[Object], Awaitable[bool]]
"""Given a live object that Helm is about to delete, says whether it must stay."""


class DeleteGuard:
    """Hides each kept object from Helm, which would otherwise wait for its deletion."""

    def __init__(self, should_keep: ShouldKeep | None, send: Send) -> None:
        self._send = send
        self._should_keep = should_keep
        self._kept: dict[Collection, set[str]] = {}

    async def instead_of_deleting(self, request: Request) -> Reply | None:
        if request.method != "DELETE" or not self._should_keep or not request.address:
            return None
        reply = await self._send(Request("GET", request.path))
        if not reply.ok:
            return reply
        try:
            if not await self._should_keep(reply.json()):
                return None
        except errors.KubeError as error:
            return Reply.unavailable(f"cannot tell whether the object must be kept: {error}")
        self._kept.setdefault(request.address.collection, set()).add(request.address.object_name)
        return GONE

    def hides(self, address: Address) -> bool:
        return address.object_name in self.kept_in(address.collection)

    def unhide(self, address: Address) -> None:
        """Shows the object again once Helm writes it, as it does with a hook."""
        self._kept.get(address.collection, set()).discard(address.object_name)

    def kept_in(self, collection: Collection) -> Set[str]:
        return self._kept.get(collection, set())
