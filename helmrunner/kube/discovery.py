"""Maps kinds to API resources for our own requests, like client-go's RESTMapper.

`Discovery.invalidate` resets it after CRDs are applied. The discovery documents that Helm reads
are cached and invalidated separately, in `helm/gateway/discovery_cache.py`.
"""

import asyncio
import time

from helmrunner.api.resources import Resource
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

MAX_AGE = 300.0

_Kinds = dict[str, Resource]


class Discovery:
    """Fetches one group version at a time, so that a broken aggregated API affects no other."""

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[float, _Kinds]] = {}
        self._lock = asyncio.Lock()

    def invalidate(self) -> None:
        """Drops the cache. An unknown kind is always fetched again, even without this."""
        self._kinds.clear()

    async def resource(self, kube: KubeClient, api_version: str, kind: str) -> Resource:
        return await self._find(kube, api_version, "kind", kind)

    async def by_plural(self, kube: KubeClient, api_version: str, plural: str) -> Resource:
        return await self._find(kube, api_version, "plural", plural)

    async def _find(self, kube: KubeClient, api_version: str, field: str, name: str) -> Resource:
        def pick(kinds: _Kinds) -> Resource | None:
            return next((each for each in kinds.values() if getattr(each, field) == name), None)

        asked_at = time.monotonic()
        if found := pick(self._cached(api_version, since=asked_at - MAX_AGE)):
            return found
        async with self._lock:
            if found := pick(self._cached(api_version, since=asked_at)):
                return found
            kinds = await _fetch(kube, api_version)
            self._kinds[api_version] = (time.monotonic(), kinds)
        if (found := pick(kinds)) is None:
            raise errors.UnknownKind(api_version, name)
        return found

    def _cached(self, api_version: str, *, since: float) -> _Kinds:
        fetched_at, kinds = self._kinds.get(api_version, (since, {}))
        return kinds if fetched_at >= since else {}


async def _fetch(kube: KubeClient, api_version: str) -> _Kinds:
    group, _, version = api_version.rpartition("/")
    if not all(part.replace(".", "").replace("-", "").isalnum() for part in api_version.split("/")):
        return {}
    try:
        listing = await kube.request("GET", f"/apis/{api_version}" if group else f"/api/{version}")
    except errors.NotFound:
        return {}
    return {
        entry["kind"]: Resource(group, version, entry["name"], entry["kind"], entry["namespaced"])
        for entry in listing.get("resources") or []
        if "/" not in entry["name"]
    }
