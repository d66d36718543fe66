"""The cluster that all tests share, as fixtures."""

import asyncio
import contextlib
import re
import secrets
from types import SimpleNamespace

import pytest

from helmrunner.api import resources
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox import readiness
from helmrunner.sandbox.cluster import Sandbox
from tests.support import namespaces

K3S_IMAGE = "rancher/k3s:v1.34.3-k3s1"


@pytest.fixture(scope="session")
def cluster(request, tools, tmp_path_factory):
    """A cluster with the CRDs and no controller. `.kubeconfig` is its administrator's."""
    directory = tmp_path_factory.mktemp("cluster")
    if request.config.getoption("--cluster") == "k3s":
        running = _k3s(directory)
    else:
        running = Sandbox.temporary(directory, controller=False, admission=True)
    # With a factory, the runner leaves the tests' current event loop alone.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner.run(running.__aenter__())
        runner.run(running.__aexit__(None, None, None))


@pytest.fixture
async def kube(cluster):
    async with KubeClient(ClusterConfig.load(cluster.kubeconfig)) as client:
        yield client


@pytest.fixture
async def namespace(request, kube):
    """The name of a new namespace, at most 27 characters long."""
    words = re.sub("[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    name = f"t-{words[:18].strip('-')}-{secrets.token_hex(3)}"
    await kube.create(resources.NAMESPACE, {"metadata": {"name": name}})
    # Pods are refused until it exists, and the controller that makes it may be a moment late.
    with contextlib.suppress(errors.Conflict):
        account = {"metadata": {"namespace": name, "name": "default"}}
        await kube.create(resources.SERVICE_ACCOUNT, account)
    yield name
    with contextlib.suppress(errors.Conflict):  # The test has begun deleting it.
        await kube.delete(resources.NAMESPACE, "", name)
    await namespaces.remove_finalizers(kube)


@pytest.fixture
async def crd_group(kube, namespace):
    """An API group of this test's own, whose CRDs are deleted afterwards."""
    group = f"{namespace}.test"
    yield group
    for definition in await kube.list(resources.CRD, metadata_only=True):
        if definition["metadata"]["name"].endswith(f".{group}"):
            await kube.delete(resources.CRD, "", definition["metadata"]["name"])


@contextlib.asynccontextmanager
async def _k3s(directory):
    try:
        from testcontainers.community.k3s import K3SContainer
    except ImportError:
        pytest.exit("--cluster=k3s needs Docker and `pip install '.[k3s]'`", 2)
    with K3SContainer(K3S_IMAGE) as container:
        kubeconfig = directory / "kubeconfig"
        kubeconfig.write_text(container.config_yaml())
        async with KubeClient(ClusterConfig.load(kubeconfig)) as client:
            await readiness.install_crds(client)
        yield SimpleNamespace(kubeconfig=kubeconfig)
