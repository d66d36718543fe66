"""Which kinds a cluster serves."""

import asyncio
import time

from helmrunner.api.resources import Resource
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

MAX_AGE = 300.0


class Discovery:
    """Asks for one group version at a time, so that a broken aggregated API harms no other."""

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[float, dict[str, Resource]]] = {}
        self._lock = asyncio.Lock()

    def invalidate(self) -> None:
        self._kinds.clear()

    async def resource(self, kube: KubeClient, api_version: str, kind: str) -> Resource:
        asked_at = time.monotonic()
        if found := self._cached(api_version, kind, since=asked_at - MAX_AGE):
            return found
        async with self._lock:
            if found := self._cached(api_version, kind, since=asked_at):
                return found
            kinds = await _fetch(kube, api_version)
            self._kinds[api_version] = (time.monotonic(), kinds)
        if kind not in kinds:
            raise errors.UnknownKind(api_version, kind)
        return kinds[kind]

    def _cached(self, api_version: str, kind: str, *, since: float) -> Resource | None:
        fetched_at, kinds = self._kinds.get(api_version, (since, {}))
        return kinds.get(kind) if fetched_at >= since else None


async def _fetch(kube: KubeClient, api_version: str) -> dict[str, Resource]:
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
