"""The cluster as a caller sees it, in which what they may not read does not exist."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, AccessPolicy, Clusters
from helmrunner.helm.gateway.messages import Reply
from helmrunner.kube.client import Exchange


class CallerClusters(Clusters):
    """Reads as the caller, not the release's identity, so `lookup` finds only what they can."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.kube, AccessPolicy())
        self._caller = cluster

    @contextlib.asynccontextmanager
    async def of(self, release: HelmRelease) -> AsyncIterator[Cluster]:
        if release.spec.kube_config:
            raise AccessError("no other cluster is asked")
        yield replace(self._caller, kube=self._caller.kube.intercepted(_forbidden_as_not_found))


@contextlib.asynccontextmanager
async def _forbidden_as_not_found(
    _method: str, _target: str, exchange: Exchange
) -> AsyncIterator[Any]:
    """Replaces a 403 with a 404, because Helm gives up at a 403."""
    async with exchange as response:
        yield _NotFound(response.headers) if response.status == 403 else response


@dataclass(frozen=True)
class _NotFound:
    """A 404 response, with just the members that the gateway and the client use."""

    headers: Mapping[str, str]
    status = 404
    ok = False

    async def read(self) -> bytes:
        return Reply.failure(self.status, "NotFound", "not found").body
