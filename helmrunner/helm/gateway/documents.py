"""A cluster's discovery and OpenAPI documents, kept between actions."""

import time
from collections.abc import Awaitable, Callable, Mapping

from helmrunner.helm.gateway.messages import Reply, Request

_MAX_BYTES = 32 * 2**20
_VERSION_SECONDS = 30.0

Send = Callable[[Request, Mapping[str, str]], Awaitable[Reply]]


class DocumentCache:
    """Each use is checked with the server by ETag, so a new CRD is never missed."""

    def __init__(self) -> None:
        self._replies: dict[tuple[str, str], tuple[float, Reply]] = {}

    async def get(self, request: Request, send: Send) -> Reply:
        key = (request.target, request.accept)
        fetched_at, kept = self._replies.get(key, (0.0, None))
        if kept and _is_unchanged(request, time.monotonic() - fetched_at):
            return kept
        tag = kept.header("ETag") if kept else ""
        reply = await send(request, {"If-None-Match": tag} if tag else {})
        if kept and reply.status == 304:
            return kept
        if reply.ok:
            self._keep(key, reply)
        return reply

    def _keep(self, key: tuple[str, str], reply: Reply) -> None:
        self._replies.pop(key, None)
        self._replies[key] = (time.monotonic(), reply)
        while sum(len(kept.body) for _, kept in self._replies.values()) > _MAX_BYTES:
            del self._replies[next(iter(self._replies))]


def _is_unchanged(request: Request, age: float) -> bool:
    if request.path == "/version":
        return age < _VERSION_SECONDS
    return request.path.startswith("/openapi/v3/") and "hash" in request.query
