"""Releases whose charts are built from Git or a bucket, with the real controller."""

import shutil

from helmrunner.api import meta, resources
from helmrunner.api.resources import BUCKET, GIT_REPOSITORY, HELM_CHART
from helmrunner.api.sources import HelmChart
from helmrunner.helm import chart as packaged
from helmrunner.sources.artifacts import Artifacts
from tests.support import charts, sources
from tests.support.releases import condition
from tests.support.waiting import eventually

TEMPLATE = charts.CONFIG_MAP + '  pack: {{ .Files.Get "assets/pack.zip" | b64enc | quote }}\n'


def chart_files(version, message):
    return {
        "app/Chart.yaml": f"apiVersion: v2\nname: shop\nversion: {version}\n",
        "app/values.yaml": f"message: {message}\n",
        "app/templates/configmap.yaml": TEMPLATE,
        "app/assets/pack.zip": "abc",
    }


async def fetch(releases, resource, spec, token):
    source = releases.manifest(resource, "source", **spec)
    source["metadata"]["annotations"] = {meta.REQUESTED_AT: token}
    await releases.kube.apply(resource, source, manager="test")

    async def handled():
        found = await releases.find("source", resource)
        return found.get("status", {}).get("lastHandledReconcileAt") == token and found

    return await eventually(handled)


async def install(releases, kind, **chart):
    chart = {"chart": "./app", "sourceRef": {"kind": kind, "name": "source"}, **chart}
    spec = {"interval": "1h", "chart": {"spec": chart}, "driftDetection": {"mode": "enabled"}}
    release = releases.manifest(resources.HELM_RELEASE, "web", **spec)
    await releases.kube.apply(resources.HELM_RELEASE, release, manager="test")
    await releases.ready()


async def chart_at(releases, source):
    async def observed():
        chart = HelmChart.parse(await releases.find(f"{releases.namespace}-web", HELM_CHART))
        revision = source["status"]["artifact"]["revision"]
        return chart.status.observed_source_artifact_revision == revision and chart

    return await eventually(observed)


async def values_elsewhere(releases, chart, cache):
    shutil.rmtree(cache, ignore_errors=True)
    async with Artifacts.for_cluster(releases.kube, cache) as other, other.open(chart) as path:
        return packaged.unpack(path.read_bytes())["values.yaml"]


async def test_a_chart_in_git(releases, git_repository, kube, namespace, tmp_path):
    git_repository.commit(chart_files("1.0.0", "first"))
    source = await fetch(releases, GIT_REPOSITORY, git_repository.spec(), "1")
    await install(releases, "GitRepository")
    assert await releases.data() == {"message": "first", "version": "1.0.0", "pack": ""}
    first = await chart_at(releases, source)
    assert first.status.observed_chart_name == "shop"
    [warning] = await eventually(
        lambda: kube.list(resources.EVENT, namespace, fields="reason=FilesExcluded")
    )
    assert warning["type"] == "Warning" and "app/assets/pack.zip" in warning["message"]

    # A commit that keeps the version changes nothing, for any process.
    git_repository.commit(chart_files("1.0.0", "unreleased"))
    source = await fetch(releases, GIT_REPOSITORY, git_repository.spec(), "2")
    kept = await chart_at(releases, source)
    assert kept.status.artifact == first.status.artifact
    assert await values_elsewhere(releases, kept, tmp_path / "other") == b"message: first\n"

    git_repository.commit(chart_files("1.1.0", "second"))
    spec = git_repository.spec(ignore="!*.zip")
    await fetch(releases, GIT_REPOSITORY, spec, "3")
    await releases.ready(revision=2)
    released = {"message": "second", "version": "1.1.0", "pack": "YWJj"}
    assert await releases.data() == released

    git_repository.stop()
    source = await fetch(releases, GIT_REPOSITORY, spec, "4")
    assert condition(source, "Ready")["status"] == "False"
    await kube.patch(resources.CONFIG_MAP, namespace, "web", {"data": {"message": "drifted"}})

    async def corrected():
        assert await releases.data() == released

    await eventually(corrected)
    release = await releases.reconcile()
    assert condition(release, "Ready")["status"] == "True"
    assert release["status"]["history"][0]["version"] == 2


async def test_a_chart_in_a_bucket(releases, bucket, kube, namespace, tmp_path):
    keys = sources.secret(bucket.server.keys, name="keys", namespace=namespace)
    await kube.apply(resources.SECRET, keys, manager="test")
    bucket.put(chart_files("1.0.0", "first") | {"prod.yaml": "message: prod"})
    await fetch(releases, BUCKET, bucket.spec(), "1")
    await install(releases, "Bucket", reconcileStrategy="Revision", valuesFiles=["prod.yaml"])

    bucket.put({"prod.yaml": "message: changed"})
    source = await fetch(releases, BUCKET, bucket.spec(), "2")
    await releases.ready(revision=2)

    version = f"1.0.0+{source['status']['artifact']['revision'][7:19]}.1"
    assert await releases.data() == {"message": "changed", "version": version, "pack": "YWJj"}
    chart = await chart_at(releases, source)
    assert chart.status.observed_values_files == ["prod.yaml"]
    assert b"changed" in await values_elsewhere(releases, chart, tmp_path / "other")
