"""What all lives of a round share: a sandbox, one controller behind a proxy, and a server."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from hack.src.chaos.proxy import Failure, Proxy, Request
from hack.src.lifecycle import designs
from hack.src.lifecycle.designs import Object
from helmrunner.api.resources import CRD, EVENT, HELM_RELEASE, Resource
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import charts, http_server
from tests.support.controller import Controller
from tests.support.server import Api, Server

GIZMO = Resource(designs.GROUP, "v1", "gizmos", "Gizmo")


@dataclass
class Feed:
    """What happens in one namespace, as it happens."""

    decide: Callable[[Request], Failure]
    release: Object | None = None
    unjudged: list[Object] = field(default_factory=list)
    """Every version of the HelmRelease, and every event about it."""
    news: asyncio.Event = field(default_factory=asyncio.Event)


class Stage:
    api: Api

    def __init__(
        self, folder: Path, kube: KubeClient, proxy: Proxy, repository: http_server.Server
    ) -> None:
        self.kube = kube
        self.repository = repository
        self.feeds: dict[str, Feed] = {}
        self.restarts = 0
        self.controller: Controller | None = None
        self._folder = folder
        self._proxy = proxy
        self._restarting = asyncio.Lock()
        proxy.decide = self._decide

    async def restart(self) -> None:
        """Kills the controller, under every life that is running, and starts another."""
        async with self._restarting:
            if self.controller:
                self.restarts += 1
                self.controller.kill()
            self._proxy.admit(kubeconfig := self._folder / "kubeconfig")
            self.controller = Controller([], directory=self._folder, kubeconfig=kubeconfig)
            await asyncio.to_thread(self.controller.wait_until_ready, 180)

    def logs_since(self, marks: dict[Path, int]) -> str:
        """The whole lines that the controllers and the server have added. Moves the marks."""
        added = []
        for path in self._folder.glob("*.log"):
            with path.open("rb") as log:
                log.seek(start := marks.get(path, 0))
                added.append(log.read().rpartition(b"\n")[0])
            marks[path] = start + len(added[-1])
        return b"".join(added).decode(errors="replace")

    def log_marks(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in self._folder.glob("*.log")}

    async def follow(self, resource: Resource, fields: str = "") -> None:
        listed = await self.kube.request("GET", resource.path(""))
        version = listed["metadata"]["resourceVersion"]
        while True:
            async for kind, obj in self.kube.watch(
                resource, resource_version=version, fields=fields
            ):
                version = obj["metadata"]["resourceVersion"]
                if feed := self.feeds.get(obj["metadata"].get("namespace", "")):
                    feed.unjudged.append(obj)
                    if resource == HELM_RELEASE:
                        feed.release = None if kind == "DELETED" else obj
                    feed.news.set()

    def _decide(self, request: Request) -> Failure:
        self._proxy.writes.clear()  # Nothing here reads them, and a long round makes many.
        feed = self.feeds.get(request.path.partition("/namespaces/")[2].partition("/")[0])
        return feed.decide(request) if feed else None


@contextlib.asynccontextmanager
async def fresh(folder: Path, checkout: Path) -> AsyncIterator[Stage]:
    """The controller and the server are those of `checkout`."""
    async with (
        Sandbox.temporary(folder / "sandbox", controller=False, admission=True) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        (proxy := Proxy(kube)).serving(),
        http_server.serve() as repository,
        contextlib.AsyncExitStack() as stack,
        asyncio.TaskGroup() as watches,
    ):
        await kube.create(CRD, charts.crd(designs.GROUP, ["state", *designs.KEYS]))
        os.environ.update(PYTHONPATH=str(checkout), PYTHONSAFEPATH="1")
        os.environ[pinned.OVERRIDE] = sandbox.state.tools
        stage = Stage(folder, kube, proxy, repository)
        (served := folder / "server").mkdir()
        server = Server("--recheck-interval=1h", directory=served, kubeconfig=sandbox.kubeconfig)
        stack.callback(server.stop)
        stack.callback(lambda: stage.controller and stage.controller.kill())
        (folder / "server.log").symlink_to(*served.glob("*.log"))
        await asyncio.gather(stage.restart(), asyncio.to_thread(server.wait_until_ready, 180))
        (administrator,) = yaml.safe_load(sandbox.kubeconfig.read_text())["users"]
        stage.api = server.api(administrator["user"]["token"])
        following = [
            watches.create_task(stage.follow(HELM_RELEASE)),
            watches.create_task(stage.follow(EVENT, "involvedObject.kind=HelmRelease")),
        ]
        yield stage
        for task in following:
            task.cancel()
