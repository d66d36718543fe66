"""The source reconcilers alone, in this process, as a fixture."""

import asyncio

import pytest

from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.controller import sources as reconcilers
from helmrunner.controller.manager import Manager
from helmrunner.controller.settings import Settings
from helmrunner.kube.config import ClusterConfig
from tests.support import http_server
from tests.support.controller import DEDICATED
from tests.support.waiting import eventually


class Scene:
    def __init__(self, kube, namespace, server):
        self.kube, self.namespace, self.server = kube, namespace, server
        self.requests = []
        """What the controller asked of the API server, apart from events."""

    async def apply(self, manifest):
        manifest["metadata"] |= {"namespace": self.namespace, "labels": {DEDICATED: self.namespace}}
        await self.kube.apply(SOURCE_KINDS[manifest["kind"]].resource, manifest, manager="test")

    async def get(self, name, kind="HelmChart"):
        model = SOURCE_KINDS[kind]
        return model.parse(await self.kube.get(model.resource, self.namespace, name))

    async def until(self, name, reason, message="", *, kind="HelmChart"):
        async def reached():
            source = await self.get(name, kind)
            ready = [c for c in source.status.conditions if c.type == "Ready"]
            assert [(c.reason, c.observed_generation) for c in ready] == [
                (reason, source.metadata.generation)
            ], ready
            assert message in ready[0].message, ready
            return source

        return await eventually(reached, 20)


def holding(source):
    return {c.type for c in source.status.conditions if c.status == "True"}


@pytest.fixture
async def scene(cluster, kube, namespace, tools, tmp_path):
    async def set_up(context):
        request = context.kube.request

        async def recorded(method, path, **options):
            if "/events" not in path:
                scene.requests.append((method, path))
            return await request(method, path, **options)

        context.kube.request = recorded
        await reconcilers.setup(context)

    settings = Settings(
        cache_dir=tmp_path / "cache",
        tools=tools,
        health_addr="127.0.0.1:0",
        metrics_addr="0",
        min_retry_delay=600,  # Whatever recovers here was woken by an event.
        watch_label_selector=f"{DEDICATED}={namespace}",
    )
    manager = Manager(settings, ClusterConfig.load(cluster.kubeconfig), set_up)
    async with http_server.serve() as server:
        scene = Scene(kube, namespace, server)
        running = asyncio.create_task(manager.run())
        await eventually(lambda: running.done() or manager.why_not_ready() is None)
        yield scene
        manager.stop()
        await running
