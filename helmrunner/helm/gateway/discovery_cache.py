"""Caches the discovery and OpenAPI documents that Helm reads, and invalidates them.

Flux invalidates its discovery cache and resets its RESTMapper after it applies CRDs. Here each
action revalidates the cluster's `DiscoveryCache` by ETag, and invalidates its own `ActionDiscovery`
when Helm writes a CRD or an APIService. Our own lookups of kinds are cached in kube/discovery.py.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from cachetools import TTLCache

from helmrunner.api.resources import Object
from helmrunner.concurrency.lru import LRU
from helmrunner.helm.gateway.messages import Reply, Request

_MAX_BYTES = 32 * 2**20
_VERSION_SECONDS = 30.0
_REVALIDATE_SECONDS = 1.0
_GROUPS_THAT_ADD_KINDS = ("apiextensions.k8s.io", "apiregistration.k8s.io")
_AGGREGATED = "as=APIGroupDiscoveryList"

SendWithHeaders = Callable[[Request, Mapping[str, str]], Awaitable[Reply]]


class DiscoveryCache:
    """One cluster's documents. Each use is revalidated by ETag, so a new CRD is never missed."""

    def __init__(self) -> None:
        self._replies: LRU[tuple[float, Reply]] = LRU(_MAX_BYTES)

    async def get(self, request: Request, send: SendWithHeaders) -> Reply:
        key = key_of(request)
        fetched_at, cached = self._replies.get(key) or (0.0, None)
        is_hashed = request.path.startswith("/openapi/v3/") and "hash" in request.query
        is_recent = request.path == "/version" and time.monotonic() - fetched_at < _VERSION_SECONDS
        if cached and (is_hashed or is_recent):
            return cached
        tag = cached.header("ETag") if cached else ""
        reply = await send(request, {"If-None-Match": tag} if tag else {})
        if cached and reply.status == 304:
            return cached
        if reply.ok and len(reply.body) <= _MAX_BYTES:
            self._replies.put(key, (time.monotonic(), reply), weight=len(reply.body))
        return reply


class ActionDiscovery:
    """Revalidates a document at most once a second, because Helm asks again for each object."""

    def __init__(self, cache: DiscoveryCache, send: SendWithHeaders, *, trim: bool) -> None:
        self._cache = cache
        self._send = send
        self._trim = trim
        self._recent: TTLCache[tuple[str, str], Reply] = TTLCache(math.inf, _REVALIDATE_SECONDS)

    async def get(self, request: Request) -> Reply:
        reply = self._recent.get(key_of(request))
        if reply is not None and reply.ok:
            return reply
        if request.path != "/api":
            return await self._revalidate(request)
        # A client asks for the core group and then for the others, which is one round trip here.
        others = replace(request, path="/apis")
        return (await asyncio.gather(self._revalidate(request), self._revalidate(others)))[0]

    async def _revalidate(self, request: Request) -> Reply:
        reply = self._recent[key_of(request)] = await self._cache.get(request, self._fetch)
        return reply

    def invalidate_after(self, request: Request) -> None:
        if request.is_write and request.address and request.address.group in _GROUPS_THAT_ADD_KINDS:
            self._recent.clear()

    async def _fetch(self, request: Request, headers: Mapping[str, str]) -> Reply:
        reply = await self._send(request, headers)
        if self._trim and reply.ok and _AGGREGATED in reply.header("Content-Type"):
            return reply.with_json(trimmed(reply.json()))
        return reply


def key_of(request: Request) -> tuple[str, str]:
    query = {name: value for name, value in request.query.items() if name != "timeout"}
    return replace(request, query=query).target, request.accept


def trimmed(discovery: Object) -> Object:
    """Drops what Helm does not use, because it decodes the whole document for each object.

    Helm needs each kind's plural and scope, and for `.Capabilities` the kinds of subresources.
    """
    for group in discovery.get("items") or ():
        for version in group.get("versions") or ():
            version["resources"] = [_trimmed(each) for each in version.get("resources") or ()]
    return discovery


def _trimmed(resource: Object) -> Object:
    kept: Object = {"resource": resource.get("resource"), "scope": resource.get("scope")}
    if kind := _kind(resource):
        kept["responseKind"] = {"kind": kind}
    for each in resource.get("subresources") or ():
        if _kind(each) != kind:
            entry = {"subresource": each.get("subresource"), "responseKind": {"kind": _kind(each)}}
            kept.setdefault("subresources", []).append(entry)
    return kept


def _kind(resource: Object) -> str:
    return str((resource.get("responseKind") or {}).get("kind") or "")
