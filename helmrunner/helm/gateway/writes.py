"""Sending Helm's requests for single objects to the API server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

import orjson

from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.ledger import Ledger
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.helm.gateway.recreation import Recreation
from helmrunner.kube import client

_OWNERSHIP_ATTEMPTS = 8


@dataclass
class Writer:
    _send: Callable[[Request], Awaitable[Reply]]
    _ledger: Ledger
    _recreation: Recreation
    _labels: Mapping[str, str]
    _strict_validation: bool
    _exchange: Callable[[Request], Awaitable[Reply]] | None = None
    """Takes a write the way that one of Helm's goes, past the projects and into the ledger."""

    async def send(self, request: Request) -> Reply:
        request = rewrites.stamp(request, self._labels)
        if not self._strict_validation:
            request = rewrites.relax_validation(request)
        address = request.address
        split = address is not None and self._ledger.has_split_ownership(address)
        if split and rewrites.is_apply(request):
            refusal = await self._gather_ownership(request.path)
            if refusal:
                return refusal
        reply = await self._send(rewrites.rename_manager(request))
        return await self._recreation.review(request, reply)

    async def _gather_ownership(self, path: str) -> Reply | None:
        """Returns the server's reply if it would not have it."""
        for _ in range(_OWNERSHIP_ATTEMPTS):
            reply = await self._send(Request("GET", path))
            if reply.ok and (patch := rewrites.ownership_patch(orjson.loads(reply.body))):
                request = Request("PATCH", path, content_type=client.PATCH_TYPES["json"])
                request = rewrites.rename_manager(replace(request, body=orjson.dumps(patch)))
                reply = await self._send(request)
            if reply.status != 409:
                break
        return None if reply.ok or reply.status == 404 else reply
