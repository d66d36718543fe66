"""A cluster that releases are made in."""

from dataclasses import dataclass, field, replace

from helmrunner.helm.gateway.discovery_cache import DiscoveryCache
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery


@dataclass(frozen=True)
class Cluster:
    """A client with its discovery caches: `discovery` is ours, and `documents` is Helm's."""

    kube: KubeClient
    discovery: Discovery = field(default_factory=Discovery)
    documents: DiscoveryCache = field(default_factory=DiscoveryCache)

    def impersonating(self, user: str) -> "Cluster":
        return replace(self, kube=self.kube.impersonating(user))
