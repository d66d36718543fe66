"""Sharing the sources with Flux's source-controller, and with other shards."""

from datetime import UTC, datetime

import pytest
from aiohttp import web

from helmrunner.api import meta
from helmrunner.api.resources import DEPLOYMENT, HELM_CHART, HELM_REPOSITORY, LEASE
from helmrunner.controller.errors import StartError
from helmrunner.controller.sources import mode
from tests.support import http_server
from tests.support.controller import DEDICATED
from tests.support.waiting import eventually

_CONTAINER = {"name": "manager", "image": "example.invalid/app:1"}


@pytest.fixture
async def deploy(kube, namespace):
    """Makes a Deployment that is scaled to zero."""

    async def create(name, labels=None):
        pods = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [_CONTAINER]}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": pods}
        metadata = {"namespace": namespace, "name": name, "labels": labels}
        await kube.create(DEPLOYMENT, {"metadata": metadata, "spec": spec})

    yield create
    # Now, or the next test's controller would find it.
    await kube.request("DELETE", DEPLOYMENT.path(namespace))


async def test_auto_looks_for_source_controller(kube, namespace, deploy, kubectl):
    async def external(client=kube, asked="auto", **options):
        return (await mode.choose(client, asked, **options)).external

    assert not await external()
    kubectl("create", "role", "reader", "--verb=get,list", "--resource=deployments")
    kubectl("create", "rolebinding", "reader", "--role=reader", "--user=confined")
    confined = kube.impersonating("confined")
    with pytest.raises(StartError, match=r"cannot tell .*forbidden.*--sources=external"):
        await external(confined, namespace=namespace)
    assert await external(confined, "external")

    metadata = {"namespace": namespace, "name": "source-controller-leader-election"}
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "flux", "leaseDurationSeconds": 600, "renewTime": now}
    await kube.create(LEASE, {"metadata": metadata, "spec": spec})
    assert await external(namespace=namespace)
    long_ago = {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
    await kube.patch(LEASE, namespace, metadata["name"], long_ago)
    assert not await external(namespace=namespace)

    await deploy("renamed", {"app.kubernetes.io/component": "source-controller"})
    assert await external()
    assert await eventually(lambda: external(confined, namespace=namespace))
    assert not await external(asked="builtin")


async def test_external_sources_are_only_read(
    own_releases, start_controller, deploy, kube, namespace
):
    releases, notified = own_releases, []

    async def receive(request):
        notified.append((await request.json())["reason"])
        return web.Response(status=202)

    await deploy("source-controller")
    repository = releases.manifest(HELM_REPOSITORY, "charts", url="http://127.0.0.1:1")
    repository["metadata"]["finalizers"] = [meta.FINALIZER]
    await kube.create(HELM_REPOSITORY, repository)
    await kube.delete(HELM_REPOSITORY, namespace, "charts")
    repository = await releases.find("charts", HELM_REPOSITORY)

    async with http_server.serve() as server:
        server.files["/events"] = receive
        controller = start_controller(f"--events-addr={server.url}/events")
        assert "sources are external" in controller.log
        await releases.apply()
        chart = await eventually(lambda: releases.find(f"{namespace}-web", HELM_CHART))
        content = server.files["/demo.tgz"] = releases.package().read_bytes()
        artifact = {
            "url": f"{server.url}/demo.tgz",
            "path": "demo.tgz",
            "revision": "0.1.0",
            "digest": http_server.digest(content),
            "lastUpdateTime": "2026-01-01T00:00:00Z",
        }
        ready = {"type": "Ready", "status": "True", "reason": "Succeeded", "message": ""}
        ready |= {"observedGeneration": 1, "lastTransitionTime": artifact["lastUpdateTime"]}
        chart["status"] = {"observedGeneration": 1, "artifact": artifact, "conditions": [ready]}
        chart = await kube.replace(HELM_CHART, chart, manager="flux", subresource="status")
        await releases.ready()
        await eventually(lambda: notified == ["InstallSucceeded"])

    assert await releases.find(f"{namespace}-web", HELM_CHART) == chart
    assert await releases.find("charts", HELM_REPOSITORY) == repository
    await kube.patch(HELM_REPOSITORY, namespace, "charts", {"metadata": {"finalizers": None}})
    await releases.delete()


async def test_a_release_follows_a_source_of_another_shard(
    releases, start_controller, kube, namespace
):
    await releases.publish()
    own = start_controller()
    releases.labels = own.labels
    await releases.install()
    releases.labels = {}
    await releases.publish(version="0.2.0")
    await releases.ready(revision=2)
    assert "NewArtifact" not in own.log

    releases.labels = {DEDICATED: "nobody"}
    stray = releases.manifest(HELM_REPOSITORY, "stray", url="http://127.0.0.1:1")
    stray = await kube.create(HELM_REPOSITORY, stray)
    await releases.reconcile()
    assert await releases.find("stray", HELM_REPOSITORY) == stray
    await kube.patch(HELM_REPOSITORY, namespace, "stray", {"metadata": {"labels": own.labels}})

    async def reconciled():
        return "conditions" in (await releases.find("stray", HELM_REPOSITORY))["status"]

    await eventually(reconciled)
    await releases.delete()
