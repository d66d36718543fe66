"""A cluster's discovery and OpenAPI documents, kept between actions."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Reply, Request

_MAX_BYTES = 32 * 2**20
_VERSION_SECONDS = 30.0
_AGGREGATED = "as=APIGroupDiscoveryList"

Send = Callable[[Request, Mapping[str, str]], Awaitable[Reply]]


class DiscoveryCache:
    """Each use is checked with the server by ETag, so a new CRD is never missed."""

    def __init__(self) -> None:
        self._replies: dict[tuple[str, str], tuple[float, Reply]] = {}

    async def get(self, request: Request, send: Send) -> Reply:
        key = key_of(request)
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


def key_of(request: Request) -> tuple[str, str]:
    query = {name: value for name, value in request.query.items() if name != "timeout"}
    return replace(request, query=query).target, request.accept


def abridging(send: Send) -> Send:
    async def send_and_abridge(request: Request, headers: Mapping[str, str]) -> Reply:
        reply = await send(request, headers)
        if reply.ok and _AGGREGATED in reply.header("Content-Type"):
            return replace(reply, body=orjson.dumps(abridged(orjson.loads(reply.body))))
        return reply

    return send_and_abridge


def abridged(discovery: Object) -> Object:
    """Only what Helm uses, as it decodes the whole document anew for each object of a chart.

    That is each kind's plural and scope, and for `.Capabilities` the kinds of subresources.
    """
    for group in discovery.get("items") or ():
        for version in group.get("versions") or ():
            version["resources"] = [_abridged(each) for each in version.get("resources") or ()]
    return discovery


def _abridged(resource: Object) -> Object:
    kept = {"resource": resource.get("resource"), "scope": resource.get("scope")}
    if kind := _kind(resource):
        kept["responseKind"] = {"kind": kind}
    if others := [each for each in resource.get("subresources") or () if _kind(each) != kind]:
        kept["subresources"] = [
            {"subresource": each.get("subresource"), "responseKind": {"kind": _kind(each)}}
            for each in others
        ]
    return kept


def _kind(resource: Object) -> str:
    return str((resource.get("responseKind") or {}).get("kind") or "")


def _is_unchanged(request: Request, age: float) -> bool:
    if request.path == "/version":
        return age < _VERSION_SECONDS
    return request.path.startswith("/openapi/v3/") and "hash" in request.query
