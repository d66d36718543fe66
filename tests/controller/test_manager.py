import asyncio
import dataclasses
import socket

import pytest

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import EVENT, Resource
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.controller.errors import StartError
from helmrunner.controller.manager import Manager
from helmrunner.controller.settings import Settings
from helmrunner.controller.workers import Next
from tests.support.controller import free_port, probe
from tests.support.waiting import eventually


@pytest.fixture
def settings(namespace, tmp_path):
    return Settings(
        cache_dir=tmp_path,
        tools=tmp_path,
        watch_all_namespaces=False,
        runtime_namespace=namespace,
        health_addr=f"127.0.0.1:{free_port()}",
    )


async def test_start_and_shutdown_happen_in_order(kube, namespace, settings, create_repository):
    story, may_finish = [], asyncio.Event()

    async def set_up(context):
        store = context.store(HelmRepository)

        async def reconcile(key):
            story.append((key.name, workers.is_sweep(key), len(store.values())))
            try:
                await (asyncio.Event() if key.name == "stuck" else may_finish).wait()
            except asyncio.CancelledError:
                context.events.record(store.get(key), "Cancelled", "text")
                raise
            story.append(f"{key.name} finished")
            return Next.now()

        workers = context.workers("Test", reconcile, concurrency=4)
        store.subscribe(lambda _, new: workers.enqueue(new.key, sweep=not context.started))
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
    may_finish.set()
    await eventually(lambda: len(story) == 5, 20)
    assert not running.done()
    manager.stop()
    await running
    assert story[3:] == ["a finished", "b finished", "closed"]
    assert [event["reason"] for event in await kube.list(EVENT, namespace)] == ["Cancelled"]


async def test_a_failed_start_names_its_cause(kube, settings):
    class Missing(KubeObject):
        resource = Resource("missing.test", "v1", "things", "Thing")

    async def set_up(context):
        context.store(Missing)

    with pytest.raises(StartError, match=r"Thing.*helmrunner crds \| kubectl apply --server-side"):
        await Manager(settings, kube.config, set_up).run()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        clash = dataclasses.replace(settings, health_addr=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(StartError, match="cannot listen on --health-addr"):
            await Manager(clash, kube.config, set_up).run()
