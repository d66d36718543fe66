"""Which clusters HTTPS_PROXY applies to."""

import pytest
import yaml

from helmrunner.concurrency.threads import Resolver
from helmrunner.kube import remote
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import Unreachable
from tests.support import loopback, tunnels
from tests.support.kubeconfigs import ROOT, ask


@pytest.fixture(autouse=True)
async def proxied(scene, monkeypatch):
    """The server's name works both directly and through the proxy."""
    resolve = Resolver.resolve
    monkeypatch.setattr(
        Resolver, "resolve", lambda self, _, *a, **k: resolve(self, "127.0.0.1", *a, **k)
    )
    scene.set("HTTPS_PROXY", await scene.proxy("http"))


@pytest.fixture(params=["pod", "tenant"])
def config(request, scene, monkeypatch):
    if request.param == "tenant":
        return remote.from_kubeconfig(yaml.safe_dump(scene.document()).encode())
    for name, content in {"token": "t", "ca.crt": ROOT.certificate, "namespace": "pod"}.items():
        scene.file(name, content)
    monkeypatch.setattr("helmrunner.kube.config._SERVICE_ACCOUNT", scene.folder)
    monkeypatch.delenv("KUBECONFIG")
    scene.set("KUBERNETES_SERVICE_HOST", tunnels.HOST)
    scene.set("KUBERNETES_SERVICE_PORT", str(scene.port))
    return ClusterConfig.load()


async def is_proxied(scene, config):
    scene.tunnels[0].targets.clear()
    async with KubeClient(config) as kube:
        await ask(kube)
    return bool(scene.tunnels[0].targets)


async def test_the_pods_cluster_and_remote_ones_are_proxied_only_on_request(scene, config):
    assert not await is_proxied(scene, config)
    scene.set("HELMRUNNER_PROXY_CLUSTERS", "true")
    assert await is_proxied(scene, config)
    scene.set("NO_PROXY", "*.cluster.invalid")
    assert not await is_proxied(scene, config)


async def test_a_failure_names_the_way_to_the_other_route(scene):
    port = loopback.CLOSED.partition(":")[2]
    async with KubeClient(ClusterConfig(f"https://{tunnels.HOST}:{port}")) as kube:
        with pytest.raises(Unreachable, match="only with HELMRUNNER_PROXY_CLUSTERS=true"):
            await ask(kube)
    scene.set("HTTPS_PROXY", f"http://me:hunter2@{loopback.CLOSED}")
    async with scene.client() as kube:
        with pytest.raises(Unreachable, match=f"add {tunnels.HOST} to NO_PROXY") as caught:
            await ask(kube)
    assert "hunter2" not in str(caught.value)
