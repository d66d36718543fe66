"""Each of the gateway's rules, against the fault that it exists for."""

import asyncio
import contextlib
import re
import ssl

import aiohttp
import pytest

from helmrunner.api import meta, resources
from helmrunner.helm.errors import ActionError
from helmrunner.helm.gateway.channel import ChannelOptions
from helmrunner.helm.gateway.server import Gateway
from helmrunner.helm.gateway.wait.deletions import DeletedEvent
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from tests.support import charts
from tests.support.runner import recording

APP = {"cm.yaml": charts.CONFIG_MAP, "app.yaml": charts.DEPLOYMENT}
FROM_VALUES = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {{ toJson .Values }}"


def origin(obj):
    return obj["metadata"].get("labels", {}).get(meta.ORIGIN_NAME_LABEL)


async def test_records_go_to_the_storage_namespace(bench):
    target = f"{bench.namespace}-target"
    spec = {"targetNamespace": target, "releaseName": "web", "install": {"createNamespace": True}}
    chart = bench.chart()
    await bench.install(chart, {"message": "one"}, **spec)
    await bench.upgrade(chart, {"message": "two"}, **spec)
    await bench.rollback(1, **spec)

    assert bench.history() == ["superseded", "superseded", "deployed"]
    assert await bench.kube.list(resources.SECRET, target) == []
    assert (await bench.kube.get(resources.CONFIG_MAP, target, "web"))["data"]["message"] == "one"
    assert await bench.find() is None
    with pytest.raises(ActionError, match=f"objects in namespace {target}"):
        await bench.uninstall()

    await bench.uninstall(**spec)
    assert await bench.kube.find(resources.CONFIG_MAP, target, "web") is None
    await bench.kube.delete(resources.NAMESPACE, "", target)


async def test_existing_namespace_keeps_its_labels(bench):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    await bench.kube.patch(
        resources.NAMESPACE, "", bench.namespace, {"metadata": {"labels": labels}}
    )
    spec = {"targetNamespace": bench.namespace, "install": {"createNamespace": True}}
    await bench.install(bench.chart(), **spec)
    live = await bench.kube.get(resources.NAMESPACE, "", bench.namespace)
    assert labels.items() <= live["metadata"]["labels"].items()


@pytest.mark.simulated_node
async def test_objects_are_stamped_but_not_the_manifest_or_record(bench, helm):
    await bench.install(bench.chart(APP | {"hook.yaml": charts.JOB_HOOK}))
    assert (
        origin(await bench.find()) == origin(await bench.find("web-hook", resources.JOB)) == "web"
    )
    assert origin(await bench.find("sh.helm.release.v1.web.v1", resources.SECRET)) is None
    assert meta.ORIGIN_NAME_LABEL not in helm("get", "manifest", "web")
    managers = {entry["manager"] for entry in (await bench.find())["metadata"]["managedFields"]}
    assert managers == {"helm-controller"}


@pytest.mark.simulated_node
async def test_unlabelled_objects_are_still_waited_for_and_then_labelled(bench, helm):
    chart = bench.chart(APP)
    helm("install", "web", chart.path, "--server-side=false", "--wait")
    await bench.upgrade(chart, upgrade={"timeout": "10s"})
    assert (
        origin(await bench.find()) == origin(await bench.find("web", resources.DEPLOYMENT)) == "web"
    )


async def test_uninstall_waits_for_an_unlabelled_object(bench, helm):
    helm("install", "web", bench.chart().path)
    hold = {"metadata": {"finalizers": ["example.test/hold"]}}
    await bench.kube.patch(resources.CONFIG_MAP, bench.namespace, "web", hold)
    with pytest.raises(ActionError, match=r"held by finalizer example\.test/hold"):
        await bench.uninstall(uninstall={"timeout": "1s"})
    release = {"metadata": {"finalizers": None}}
    await bench.kube.patch(resources.CONFIG_MAP, bench.namespace, "web", release)


async def test_waiter_is_narrowed_but_lookup_is_not(bench, monkeypatch):
    other = {"metadata": {"name": "other", "namespace": bench.namespace}}
    await bench.kube.create(resources.CONFIG_MAP, other)
    lookup = '{{ range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}'
    lookup += "  {{ .metadata.name }}: seen\n{{ end }}"
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP + lookup})
    await bench.install(chart, name="first")
    with recording(bench.kube, monkeypatch) as sent:
        await bench.install(chart)

    assert (await bench.find())["data"]["other"] == "seen"
    waits = [target for _, target in sent if "/configmaps?" in target]
    assert waits
    assert all("labelSelector=helm.toolkit" in target for target in waits)
    assert not [target for _, target in sent if target.startswith("/version")], "it is cached"


@pytest.mark.parametrize("server_side", ["true", "false"])
async def test_dropped_field_goes_whoever_set_it(bench, helm, server_side):
    chart = bench.chart({"cm.yaml": FROM_VALUES})
    helm("install", "web", chart.path, "--set=a=x,b=x", f"--server-side={server_side}")
    await bench.kube.patch(
        resources.CONFIG_MAP, bench.namespace, "web", {"data": {"theirs": "x"}}, manager="someone"
    )
    await bench.upgrade(chart, {"a": "x"}, upgrade={"serverSideApply": "enabled"})
    assert (await bench.find())["data"] == {"a": "x", "theirs": "x"}


async def test_channel_needs_its_token_and_ends_with_the_action(bench):
    gateway = Gateway()
    await gateway.start()
    async with gateway.open(
        bench.cluster, ChannelOptions(bench.namespace, bench.namespace)
    ) as opening:
        config = ClusterConfig.load(opening.kubeconfig)
        async with KubeClient(config) as helm:
            assert await helm.list(resources.SERVICE_ACCOUNT, bench.namespace)
            listed = await helm.impersonating("nobody").list(resources.SECRET, bench.namespace)
            assert listed == [], "the channel's identity cannot be changed"
    assert not await asyncio.to_thread(opening.kubeconfig.exists)
    context = ssl.create_default_context(cadata=config.ca.decode())
    async with aiohttp.ClientSession() as session:
        for header in ("Bearer guess", await config.credentials.header()):
            url, headers = f"{config.server}/api", {"Authorization": header}
            async with session.get(url, headers=headers, ssl=context) as response:
                assert response.status == 401
    await gateway.stop()


@pytest.mark.parametrize("wait", ["poller", "legacy"])
async def test_object_that_another_release_took_is_not_deleted(bench, helm, wait):
    two = {name: FROM_VALUES.replace("name: web", f"name: {name}") for name in "ab"}
    chart, spec = bench.chart(two), {"waitStrategy": {"name": wait}, "timeout": "10s"}
    await bench.install(chart, **spec)
    helm("install", "other", chart.path, "--take-ownership", "--force-conflicts")

    pruned = await bench.upgrade(
        bench.chart({"a": two["a"].replace("name: a", "name: c"), "b": two["b"]}), **spec
    )
    helm("upgrade", "other", chart.path, "--take-ownership", "--force-conflicts")
    uninstalled = await bench.uninstall(**spec)
    for name, outcome in (("a", pruned), ("b", uninstalled)):
        assert [notice.message for notice in outcome.notices] == [
            f"ConfigMap/{bench.namespace}/{name} was not deleted: "
            f"it now belongs to Helm release {bench.namespace}/other"
        ]
        assert await bench.find(name)
    assert await bench.find("c") is None


async def test_abridged_discovery_gives_the_same_capabilities(bench, helm):
    versions = "  served: {{ .Capabilities.APIVersions | sortAlpha | uniq | join `,` }}\n"
    chart = bench.chart({"cm.yaml": charts.CONFIG_MAP + versions})
    await bench.install(chart)
    helm("install", "plain", chart.path)

    async def built_in(name):
        served = (await bench.find(name))["data"]["served"].split(",")
        # Other tests add and remove CRDs.
        return [each for each in served if re.match(r"([a-z1]+|[a-z.]+\.k8s\.io)/|v1$", each)]

    assert await built_in("web") == await built_in("plain")
    assert {"apps/v1/Scale", "v1/Eviction", "v1/Pod"} <= set(await built_in("web"))


async def test_a_deleted_hook_is_awaited_only_while_it_is_there(bench, monkeypatch):
    hook = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook\n"
    hook += "  annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}\n"
    chart = bench.chart({"hook.yaml": hook})
    told, take_event = [], DeletedEvent.take_event

    def spy(events, request):
        event = take_event(events, request)
        told.extend([event] if event else [])
        return event

    monkeypatch.setattr(DeletedEvent, "take_event", spy)
    await bench.install(chart)
    assert len(told) == 1

    hold = {"metadata": {"finalizers": ["example.test/hold"]}}
    await bench.kube.patch(resources.CONFIG_MAP, bench.namespace, "hook", hold)
    with pytest.raises(ActionError, match=r"held by finalizer example\.test/hold"):
        await bench.upgrade(chart, upgrade={"timeout": "1s"})
    assert len(told) == 1
    release = {"metadata": {"finalizers": None}}
    await bench.kube.patch(resources.CONFIG_MAP, bench.namespace, "hook", release)


async def test_a_lost_answer_to_pruning_a_record_fails_no_upgrade(bench, monkeypatch):
    chart = bench.chart()
    await bench.install(chart)
    await bench.upgrade(chart)
    lost, stream = [], bench.kube.stream

    @contextlib.asynccontextmanager
    async def losing(method, target, **options):
        async with stream(method, target, **options) as response:
            if method == "DELETE" and not lost:
                lost.append(target)
                raise errors.Unreachable("the connection was closed")
            yield response

    monkeypatch.setattr(bench.kube, "stream", losing)
    await bench.upgrade(chart, maxHistory=2)
    assert "sh.helm.release.v1.web.v1" in lost[0]
    assert bench.history() == ["superseded", "deployed"]
