"""The source reconcilers alone, in this process, against the real API server."""

import asyncio

import pytest

from helmrunner.api import resources
from helmrunner.api.sources import HelmChart
from helmrunner.controller.sources.helm_chart import HelmChartReconciler
from helmrunner.sources.artifacts import Artifacts
from tests.support import http_server, sources
from tests.support.source_scene import holding
from tests.support.waiting import eventually


@pytest.fixture
def flux(cluster, namespace, tools):
    async def run(*arguments):
        process = await asyncio.create_subprocess_exec(
            *(tools / "flux", *arguments, f"--kubeconfig={cluster.kubeconfig}", "-n", namespace),
            "--timeout=20s",
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output

    return run


async def test_a_chart_follows_its_repository(scene, flux):
    server = scene.server
    server.publish("app", "1.0.0")
    await scene.apply(sources.chart(version="2.x"))
    await scene.until("app", "SourceUnavailable", "/repo' not found")

    await scene.apply(sources.repository(server.url))
    chart = await scene.until("app", "InvalidChartReference", "the repository has 1.0.0")
    assert holding(chart) == {"Stalled", "FetchFailed"}

    published = server.publish("app", "2.0.0")
    await flux("reconcile", "source", "helm", "repo")
    chart = await scene.until("app", "ChartPullSucceeded", "'2.0.0'")
    assert holding(chart) == {"Ready", "ArtifactInStorage"}
    assert chart.status.artifact.digest == http_server.digest(published)
    assert "2.0.0" in await flux("reconcile", "source", "chart", "app")
    assert "pulled 'app' chart with version '2.0.0'" in await flux("get", "source", "chart")
    assert "stored artifact: revision 'sha256:" in await flux("get", "source", "helm")

    await scene.apply(sources.chart(version="2.x", suspend=True))

    async def suspension_is_seen():
        chart = await scene.get("app")
        assert chart.status.observed_generation == chart.metadata.generation

    await eventually(suspension_is_seen)
    server.publish("app", "2.1.0")
    await flux("reconcile", "source", "helm", "repo")
    assert (await scene.get("app")).status.artifact.revision == "2.0.0"
    await scene.apply(sources.chart(version="2.x"))
    await scene.until("app", "ChartPullSucceeded", "'2.1.0'")

    async def reasons():
        events = await scene.kube.list(resources.EVENT, scene.namespace)
        wanted = {"SourceUnavailable", "InvalidChartReference", "NewArtifact", "ChartPullSucceeded"}
        assert wanted <= {event["reason"] for event in events}

    await eventually(reasons)


async def test_an_outage_keeps_the_artifact_but_not_for_a_new_spec(scene, tmp_path):
    server = scene.server
    server.login = "user:hush"
    published = server.publish("app", "1.0.0")
    server.publish("app", "2.0.0")
    login = sources.secret({"username": "user", "password": "hush"}, namespace=scene.namespace)
    await scene.kube.create(resources.SECRET, login)
    await scene.apply(sources.repository(server.url, interval="1s", secretRef={"name": "login"}))
    await scene.apply(sources.chart(version="1.0.0"))
    chart = await scene.until("app", "ChartPullSucceeded")
    elsewhere = Artifacts.for_cluster(scene.kube, tmp_path / "laptop")
    async with elsewhere, elsewhere.open(chart) as path:
        assert path.read_bytes() == published

    files, server.files = server.files, {}
    repository = await scene.until("repo", "Failed", "404", kind="HelmRepository")
    assert holding(repository) == {"ArtifactInStorage", "FetchFailed", "Reconciling"}
    assert (await scene.get("app")).status == chart.status

    await scene.apply(sources.chart(version="2.0.0"))
    failing = await scene.until("app", "ChartPullError", "404")
    assert failing.status.observed_generation < failing.metadata.generation
    (tmp_path / "cache").rename(tmp_path / "wiped")  # At once, since reconciles are running.
    server.files = files
    await scene.until("app", "ChartPullSucceeded", "'2.0.0'")

    await scene.apply(sources.chart(version="3.0.0"))
    assert (await scene.until("app", "InvalidChartReference")).status.artifact is None


async def test_a_new_chart_costs_one_write_and_a_settled_one_nothing(scene, monkeypatch):
    reconciles = []
    fetch = HelmChartReconciler.fetch

    async def counted(self, source):
        reconciles.append(source.metadata.name)
        return await fetch(self, source)

    monkeypatch.setattr(HelmChartReconciler, "fetch", counted)
    scene.server.publish("app", "1.0.0")
    await scene.apply(sources.repository(scene.server.url))
    await scene.until("repo", "Succeeded", kind="HelmRepository")
    scene.requests.clear()

    names = [f"chart-{n}" for n in range(10)]
    for name in names:
        await scene.apply(sources.chart(name=name, interval="500ms"))
    await eventually(lambda: all(reconciles.count(name) >= 3 for name in names))
    writes = [("PATCH", HelmChart.resource.path(scene.namespace, n, "status")) for n in names]
    assert sorted(scene.requests) == writes
    assert len(scene.server.requests) == 2
    assert not (await scene.until(names[0], "ChartPullSucceeded")).metadata.finalizers


async def test_unusable_sources_say_so_and_fluxs_finalizer_is_released(scene):
    git = sources.manifest("GitRepository", {"url": scene.server.url}, name="git")
    git["metadata"]["finalizers"] = ["finalizers.fluxcd.io"]
    await scene.apply(git)
    url = scene.server.url.replace("http", "oci")
    await scene.apply(sources.repository(url, type="oci", provider="aws"))
    await scene.apply(sources.chart())
    await scene.until("git", "GitOperationFailed", "not found", kind="GitRepository")
    await scene.until("app", "AuthenticationFailed", "an ECR registry")  # No SDK has run.

    await scene.kube.delete(resources.GIT_REPOSITORY, scene.namespace, "git")

    async def gone():
        assert not await scene.kube.find(resources.GIT_REPOSITORY, scene.namespace, "git")

    await eventually(gone)


async def test_ignoring_an_indexs_digests_wakes_its_charts(scene):
    scene.server.publish("app", "1.0.0", digest="0" * 64)
    await scene.apply(repository := sources.repository(scene.server.url))
    await scene.apply(sources.chart())
    await scene.until("app", "ChartPullError", "helmrunner.io/index-digests: ignore")
    repository["metadata"]["annotations"] = {"helmrunner.io/index-digests": "ignore"}
    await scene.apply(repository)
    await scene.until("app", "ChartPullSucceeded")
