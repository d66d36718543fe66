import asyncio
from dataclasses import replace

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import SERVICE, Key
from helmrunner.controller.releases.live_objects.watch import ObjectWatch
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.kube.client import KubeClient
from tests.support.waiting import eventually


@pytest.mark.parametrize("deleted", [False, True])
async def test_wakes_for_edits_only_and_misses_none(kube, namespace, monkeypatch, deleted):
    cluster, woken, open_watches, real = Cluster(kube), asyncio.Queue(), [], KubeClient.watch

    async def counted(*arguments, **options):
        open_watches.append(options["metadata_only"])
        try:
            async for event in real(*arguments, **options):
                yield event
        finally:
            open_watches.pop()

    monkeypatch.setattr(KubeClient, "watch", counted)
    labels = {meta.ORIGIN_NAME_LABEL: "web", meta.ORIGIN_NAMESPACE_LABEL: namespace}
    watch = ObjectWatch(lambda key: woken.put_nowait(key.name))
    located, created = {}, {}
    for name in "abc":
        metadata = {"name": name, "namespace": namespace, "labels": labels}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        created[name] = await kube.create(SERVICE, service | {"spec": {"ports": [{"port": 80}]}})
        located[name] = await objects.locate(cluster, [service], namespace)

    def begin(name, **options):
        # As someone without any right, since the watch must not impersonate.
        watch.begin(Key(namespace, name), cluster.impersonating("nobody"), located[name], **options)

    def arm(name, obj):
        watch.arm(Key(namespace, name), {located[name][0].id: obj["metadata"]["resourceVersion"]})

    async def edit(name, port):
        return await kube.patch(SERVICE, namespace, name, {"spec": {"ports": [{"port": port}]}})

    await (kube.delete(SERVICE, namespace, "a") if deleted else edit("a", 81))
    for name in "abc":
        begin(name, statuses=name == "c")
        arm(name, created[name])
    assert await woken.get() == "a", "it changed before the watch began"
    await eventually(lambda: open_watches == [True])

    begin("b")
    arm("b", await edit("b", 82))
    condition = {"type": "Fine", "status": "True", "reason": "Fine", "message": ""}
    status = {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    for name in "bc":
        await kube.patch(SERVICE, namespace, name, {"status": status}, subresource="status")
    assert await woken.get() == "c", "neither its own write nor a status wakes b"
    await edit("b", 83)
    assert await woken.get() == "b"

    for name in "abc":
        watch.forget(Key(namespace, name))
    await eventually(lambda: open_watches == [])
    await watch.close()


async def test_a_forbidden_watch_is_a_warning(kube, namespace, caplog):
    woken = []
    watch = ObjectWatch(woken.append)
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
    located = await objects.locate(Cluster(kube), [service], namespace)
    async with KubeClient(replace(kube.config, impersonate="nobody")) as powerless:
        watch.begin(Key(namespace, "web"), Cluster(powerless), located)
    watch.arm(Key(namespace, "web"), {located[0].id: "1"})
    await eventually(lambda: "cannot watch services" in caplog.text)
    assert "noticed at the interval" in caplog.text and not woken
    await watch.close()
