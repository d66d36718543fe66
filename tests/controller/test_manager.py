import asyncio
import dataclasses
import socket

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import EVENT, HELM_REPOSITORY, Resource
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.errors import ResourceVersionRegressed, StartError
from helmrunner.controller.manager import Manager
from helmrunner.controller.runtime import startup
from helmrunner.controller.settings import Settings
from helmrunner.kube import certificates, client
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import Credentials
from tests.support import faulty_proxy
from tests.support.controller import probe
from tests.support.ports import free_port
from tests.support.waiting import eventually


@pytest.fixture
def settings(namespace, tmp_path):
    return Settings(
        cache_dir=tmp_path,
        tools=tmp_path,
        watch_all_namespaces=False,
        runtime_namespace=namespace,
        health_addr=f"127.0.0.1:{free_port()}",
        metrics_addr="0",
    )


async def test_start_and_shutdown_happen_in_order(
    kube, namespace, settings, create_repository, monkeypatch
):
    story, may_finish = [], asyncio.Event()

    async def set_up(context):
        store = context.store(HelmRepository)

        async def reconcile(key):
            story.append((key.name, workers.is_periodic(key), len(store.values())))
            workers.note_action(key)
            try:
                await (asyncio.Event() if key.name == "stuck" else may_finish).wait()
            except asyncio.CancelledError:
                context.events.record(store.get(key), "Cancelled", "text")
                raise
            story.append(f"{key.name} finished")
            return Requeue.now()

        workers = context.workers("Test", reconcile, concurrency=4)
        store.subscribe(lambda _, new: workers.enqueue(new.key, periodic=not context.started))
        context.exit_stack.callback(story.append, "closed")

    async def answers(path, expected):
        await eventually(lambda: asyncio.to_thread(lambda: ask(path) == expected), 20)

    def ask(path):
        return probe(settings.health_addr, path)

    await create_repository("a")
    await create_repository("b")
    manager = Manager(settings, kube.config, set_up)
    running = asyncio.create_task(manager.run())
    await answers("/readyz", (200, "ok"))
    await create_repository("stuck")
    await eventually(lambda: len(story) == 3, 20)
    assert story == [("a", True, 2), ("b", True, 2), ("stuck", False, 3)]

    manager.stop()
    await answers("/readyz", (503, "shutting down"))
    await answers("/healthz", (200, "ok"))
    with monkeypatch.context() as patch:
        patch.setattr(manager.probe_state, "_stop_deadline", 0)
        await answers("/healthz", (503, "the shutdown is overdue"))
    may_finish.set()
    await eventually(lambda: len(story) == 5, 20)
    assert not running.done()
    manager.stop()
    await running
    assert story[3:] == ["a finished", "b finished", "closed"]
    assert [event["reason"] for event in await kube.list(EVENT, namespace)] == ["Cancelled"]


@pytest.fixture
def single_attempts(monkeypatch):
    monkeypatch.setattr(client, "_is_retryable", lambda *_: False)
    monkeypatch.setattr(startup, "_FIRST_DELAY", 0.02)
    monkeypatch.setattr(startup, "_LONGEST_DELAY", 0.02)


async def test_a_failed_start_names_its_cause(kube, settings, single_attempts):
    class Missing(KubeObject):
        resource = Resource("missing.test", "v1", "things", "Thing")

    async def set_up(context):
        context.store(Missing)

    with pytest.raises(StartError, match=r"Thing.*helmrunner crds \| kubectl apply --server-side"):
        await Manager(settings, kube.config, set_up).run()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for name in ("health", "metrics"):
            clash = {f"{name}_addr": f"127.0.0.1:{taken.getsockname()[1]}"}
            with pytest.raises(StartError, match=f"cannot listen on --{name}-addr"):
                await Manager(dataclasses.replace(settings, **clash), kube.config, set_up).run()
    stranger = certificates.self_signed(["127.0.0.1"]).certificate
    for change, cause in [
        ({"ca": stranger}, "certificate is not trusted"),
        ({"credentials": Credentials("Bearer wrong")}, "Unauthorized"),
        ({"impersonate": "nobody"}, "forbidden"),
    ]:
        with pytest.raises(StartError, match=cause):
            await Manager(settings, dataclasses.replace(kube.config, **change), set_up).run()


async def test_a_start_waits_for_the_api_server(
    kube, namespace, settings, create_repository, tmp_path, single_attempts
):
    stores = []

    async def set_up(context):
        stores.extend([context.store(HelmRepository), context.store(HelmRelease)])

    await create_repository("deleted")
    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        # In the order of the start's steps. An API server that is starting answers 403 to all.
        faults = [proxy.fail("", 403), proxy.fail("/deployments", 429)]
        faults += [proxy.fail("/leases[?]", faulty_proxy.DROP), proxy.fail("/helmreleases", 503)]
        manager = Manager(settings, ClusterConfig.load(proxy.kubeconfig), set_up)
        running = asyncio.create_task(manager.run())
        for fault in faults:
            await eventually(lambda fault=fault: fault.hits > 8 or running.done(), 20)
            assert manager.why_not_ready().startswith("waiting for the API server: ")
            assert manager.probe_state.why_not_live() is None
            if stores:
                assert len(stores[0].values()) == 1
                await kube.delete(HELM_REPOSITORY, namespace, "deleted")
                await eventually(lambda: not stores[0].values(), 20)
            fault.end()
        await eventually(lambda: manager.why_not_ready() is None, 20)

        # What a store has seen is newer than anything in a cluster that is restored from a backup.
        ahead = await create_repository("ahead")
        ahead["metadata"]["resourceVersion"] += "000"
        stores[0].observe(ahead)
        proxy.fail("watch=true", 503, times=2)
        proxy.cut_watches()
        with pytest.raises(ResourceVersionRegressed, match="restored from a backup"):
            await asyncio.wait_for(running, 20)
