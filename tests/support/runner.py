"""The runner, used as a library, as a fixture."""

import contextlib
import itertools
import json

import pytest

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.chart import Chart
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from tests.support import charts, faulty_proxy


class Bench:
    """Runs actions on releases in the test's namespace."""

    def __init__(self, runner, cluster, namespace, directory, helm):
        self.runner = runner
        self.cluster = cluster
        self.kube = cluster.kube
        self.namespace = namespace
        self._directories = (directory / str(n) for n in itertools.count())
        self._helm = helm

    def chart(self, templates=None, **options):
        return Chart.read(charts.package(next(self._directories), templates=templates, **options))

    def helm_release(self, name="web", **spec):
        metadata = {"name": name, "namespace": self.namespace}
        spec = {"interval": "1h", "timeout": "30s"} | spec
        return HelmRelease.parse({"metadata": metadata, "spec": spec})

    def hold(self, name="web", *, options=None, **spec):
        return self.runner.hold(self.cluster, self.helm_release(name, **spec), options=options)

    async def install(self, chart, values=None, name="web", **spec):
        async with self.hold(name, **spec) as release:
            return await release.install(chart, values)

    async def upgrade(self, chart, values=None, name="web", **spec):
        async with self.hold(name, **spec) as release:
            return await release.upgrade(chart, values)

    async def test(self, name="web", **spec):
        async with self.hold(name, **spec) as release:
            return await release.test()

    async def rollback(self, version, name="web", **spec):
        async with self.hold(name, **spec) as release:
            return await release.rollback(version)

    async def uninstall(self, name="web", **spec):
        async with self.hold(name, **spec) as release:
            return await release.uninstall()

    async def find(self, name="web", resource=resources.CONFIG_MAP):
        return await self.kube.find(resource, self.namespace, name)

    def history(self, name="web"):
        return statuses(self._helm, name)


def statuses(helm, name, *flags):
    """Each revision's status as plain Helm tells it, oldest first."""
    result = helm.run("history", name, "-o", "json", *flags)
    if "release: not found" in result.stderr:
        return []
    return [revision["status"] for revision in json.loads(result.stdout)]


@contextlib.contextmanager
def recording(kube, monkeypatch):
    """Collects (method, target) of each request that reaches the API server through `kube`."""
    sent, stream = [], kube.stream

    def spy(method, target, **options):
        sent.append((method, target))
        return stream(method, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(kube, "stream", spy)
        yield sent


@pytest.fixture
async def bench(tools, kube, namespace, tmp_path, helm):
    async with HelmRunner(tools) as runner:
        yield Bench(runner, Cluster(kube), namespace, tmp_path, helm)


@pytest.fixture
async def faulty(bench, tmp_path):
    """A proxy that fails the requests it is told to, through which `bench` runs its actions."""
    async with (
        faulty_proxy.serve(bench.kube, tmp_path) as proxy,
        KubeClient(ClusterConfig.load(proxy.kubeconfig)) as kube,
    ):
        bench.cluster = Cluster(kube)
        yield proxy
