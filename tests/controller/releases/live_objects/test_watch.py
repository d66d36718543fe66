import asyncio
import functools
from dataclasses import replace

import pytest

from helmrunner.api import meta
from helmrunner.api.resources import SERVICE
from helmrunner.controller.releases.live_objects.tracker import Policy, Tracker
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.kube.client import KubeClient
from tests.support.waiting import eventually


@pytest.mark.parametrize("deleted", [False, True])
async def test_enqueues_for_edits_only_and_misses_none(kube, namespace, monkeypatch, deleted):
    cluster, enqueued, open_watches, real = Cluster(kube), asyncio.Queue(), [], KubeClient.watch

    async def counted(*arguments, **options):
        open_watches.append(options["metadata_only"])
        try:
            async for event in real(*arguments, **options):
                yield event
        finally:
            open_watches.pop()

    monkeypatch.setattr(KubeClient, "watch", counted)
    labels = {meta.ORIGIN_NAME_LABEL: "web", meta.ORIGIN_NAMESPACE_LABEL: namespace}
    pool, trackers, located, created = WatchPool(), {}, {}, {}
    for name in "abc":
        metadata = {"name": name, "namespace": namespace, "labels": labels}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        created[name] = await kube.create(SERVICE, service | {"spec": {"ports": [{"port": 80}]}})
        located[name] = await objects.locate(cluster, [service], namespace)
        enqueue = functools.partial(enqueued.put_nowait, name)
        trackers[name] = Tracker(pool, Policy(on_status=name == "c"), enqueue)

    def before_read(name):
        trackers[name].pause()
        # As someone without any right, since the watch must not impersonate.
        config = cluster.impersonating("nobody").kube.config
        trackers[name].watch(config, {located[name][0].id: SERVICE})
        trackers[name].take_changes()

    def after_read(name, obj):
        trackers[name].mark_seen({located[name][0].id: obj["metadata"]["resourceVersion"]})

    async def edit(name, port):
        return await kube.patch(SERVICE, namespace, name, {"spec": {"ports": [{"port": port}]}})

    await (kube.delete(SERVICE, namespace, "a") if deleted else edit("a", 81))
    for name in "abc":
        before_read(name)
        after_read(name, created[name])
    assert await enqueued.get() == "a", "it changed before the watch began"
    await eventually(lambda: open_watches == [True])

    before_read("b")
    after_read("b", await edit("b", 82))
    condition = {"type": "Fine", "status": "True", "reason": "Fine", "message": ""}
    status = {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    for name in "bc":
        await kube.patch(SERVICE, namespace, name, {"status": status}, subresource="status")
    assert await enqueued.get() == "c", "neither its own write nor a status enqueues b"
    await edit("b", 83)
    assert await enqueued.get() == "b"

    for name in "abc":
        trackers[name].close()
    await eventually(lambda: open_watches == [])
    await pool.close()


async def test_a_forbidden_watch_is_a_warning(kube, namespace, caplog):
    enqueued, pool = [], WatchPool()
    tracker = Tracker(pool, Policy(), lambda: enqueued.append("web"))
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
    located = await objects.locate(Cluster(kube), [service], namespace)
    async with KubeClient(replace(kube.config, impersonate="nobody")) as powerless:
        tracker.watch(powerless.config, {located[0].id: SERVICE})
    tracker.mark_seen({located[0].id: "1"})
    await eventually(lambda: "cannot watch services" in caplog.text)
    assert "noticed at the interval" in caplog.text and not enqueued
    await pool.close()
