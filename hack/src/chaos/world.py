"""Everything that a round runs on."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from programs import Programs
from proxy import Proxy
from replicas import Replicas
from source import Source

from helmrunner.api.resources import HELM_REPOSITORY, SECRET
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox.cluster import Sandbox

NAMESPACE = "default"
_SCRAPE_TIMEOUT = aiohttp.ClientTimeout(total=1)


@dataclass
class World:
    folder: Path
    sandbox: Sandbox
    kube: KubeClient
    proxy: Proxy
    source: Source
    programs: Programs
    replicas: Replicas
    series: set[str] = field(default_factory=set)
    """Each metric that was ever served, with its labels."""

    async def scrape(self) -> None:
        for life in self.replicas.running():
            url = f"http://{life.metrics}/metrics"
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with aiohttp.request("GET", url, timeout=_SCRAPE_TIMEOUT) as response:
                    lines = (await response.text()).splitlines()
                self.series |= {line.rpartition(" ")[0] for line in lines}


@contextlib.asynccontextmanager
async def fresh(folder: Path, marker: str) -> AsyncIterator[World]:
    async with (
        Sandbox.temporary(controller=False) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        (proxy := Proxy(kube)).serving(),
        (source := Source()).serving(),
    ):
        metadata = {"name": "app", "namespace": NAMESPACE}
        await kube.create(SECRET, {"metadata": metadata, "stringData": {"password": marker}})
        spec = {"url": source.url, "interval": "2s"}
        kind = {"apiVersion": HELM_REPOSITORY.api_version, "kind": HELM_REPOSITORY.kind}
        await kube.create(HELM_REPOSITORY, kind | {"metadata": metadata, "spec": spec})
        programs = Programs(folder / "programs")
        replicas = Replicas(folder, proxy, programs)
        replicas.start()
        try:
            yield World(folder, sandbox, kube, proxy, source, programs, replicas)
        finally:
            await replicas.stop()
