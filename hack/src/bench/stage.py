"""A fresh sandbox, and the contenders that release charts in it."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

import aiohttp

from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY, Object
from helmrunner.helm.chart import Chart
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from helmrunner.tools.process import with_parent_death_signal

NAMESPACE = "default"
VALUES = {"replicaCount": 0, "ingress": {"enabled": True}, "serviceAccount": {"enabled": True}}
CHANGED = VALUES | {"podAnnotations": {"round": "2"}}
FLUX_TUNING = ("--concurrent=10", "--requeue-dependency=1s")
_PATIENCE_SECONDS = 1800
CHECKOUT = Path(__file__).resolve().parents[3]


class Stage:
    def __init__(self, sandbox: Sandbox, kube: KubeClient, chart: Chart, scratch: Path) -> None:
        self.kube = kube
        self.chart = chart
        self.health_addr = self.metrics_addr = ""
        self.scratch = scratch
        self.environment = os.environ | {
            "KUBECONFIG": str(sandbox.kubeconfig),
            "HOME": str(scratch),
            pinned.OVERRIDE: str(pinned.ensure()),
            "RUNTIME_NAMESPACE": NAMESPACE,
        }

    async def stock(self, verb: str, names: Sequence[str], values: Path, *, at_once: int) -> float:
        turns = asyncio.Semaphore(at_once)

        async def one(name: str) -> None:
            async with turns:
                process = await asyncio.create_subprocess_exec(
                    *(
                        pinned.ensure() / "helm",
                        verb,
                        name,
                        self.chart.path,
                        "--wait",
                        "-f",
                        values,
                    ),
                    env=self.environment,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                )
                _, said = await process.communicate()
                if process.returncode:
                    raise RuntimeError(f"helm {verb} {name}: {said.decode()}")

        started = time.monotonic()
        await asyncio.gather(*map(one, names))
        return time.monotonic() - started

    def manifest(self, name: str, values: Object, version: str = "*", **spec: object) -> Object:
        source = {"kind": "HelmRepository", "name": "local"}
        chart = {"spec": {"chart": self.chart.name, "version": version, "sourceRef": source}}
        return {
            "apiVersion": HELM_RELEASE.api_version,
            "kind": HELM_RELEASE.kind,
            "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": {"interval": "1m", "chart": chart, "values": values, **spec},
        }

    async def roll_out(self, releases: Iterable[Object], namespace: str = NAMESPACE) -> float:
        """Seconds from the first object's creation to the last Ready."""
        changes = watch.follow(self.kube, HELM_RELEASE, namespace)
        async with contextlib.aclosing(changes), asyncio.timeout(_PATIENCE_SECONDS):
            async for change in changes:
                if change.type == "SYNCED":
                    break
            started = time.monotonic()
            waiting = {}
            for release in releases:
                metadata = (await self.kube.apply(HELM_RELEASE, release, manager="bench"))[
                    "metadata"
                ]
                waiting[metadata["name"]] = metadata["generation"]
            async for change in changes:
                name, status = change.object["metadata"]["name"], change.object.get("status", {})
                ready = [c for c in status.get("conditions", []) if c["type"] == "Ready"]
                if name in waiting and ready and ready[0]["reason"].endswith("Failed"):
                    if ready[0]["reason"] != "ArtifactFailed":
                        raise RuntimeError(ready[0]["message"])
                elif status.get("observedGeneration") == waiting.get(name, 0):
                    if ready and ready[0]["status"] == "True":
                        del waiting[name]
                    if not waiting:
                        break
        return time.monotonic() - started

    @contextlib.asynccontextmanager
    async def helmrunner(self, checkout: Path = CHECKOUT) -> AsyncIterator[int]:
        """With its default flags. Gives the process id."""
        self.health_addr = _address()
        command = [sys.executable, "-m", "helmrunner", "run", f"--cache-dir={self.scratch}/cache"]
        async with self._running(command, self.health_addr, folder=checkout) as pid:
            yield pid

    @contextlib.asynccontextmanager
    async def flux(self, helm: Path, source: Path, *flags: str) -> AsyncIterator[list[int]]:
        """Gives the process ids of its two controllers."""
        storage = _address()
        serving = [f"--storage-addr={storage}", f"--storage-adv-addr={storage}"]
        serving.append(f"--storage-path={tempfile.mkdtemp(dir=self.scratch)}")
        async with (
            self._running([str(source), *serving], _address()) as source_pid,
            self._running([str(helm), *flags], _address()) as helm_pid,
        ):
            yield [source_pid, helm_pid]

    @contextlib.asynccontextmanager
    async def _running(
        self, command: list[str], health: str, folder: Path | None = None
    ) -> AsyncIterator[int]:
        self.metrics_addr = _address()
        listeners = [f"--health-addr={health}", f"--metrics-addr={self.metrics_addr}"]
        log = self.scratch / f"{health.rpartition(':')[2]}.log"
        with log.open("wb") as file:
            process = await asyncio.create_subprocess_exec(
                *with_parent_death_signal(command[0]),
                *command[1:],
                *listeners,
                cwd=folder,  # `python -m` imports from here first.
                env=self.environment,
                stdout=file,
                stderr=file,
            )
        try:
            while not await self._has_started(health):
                if process.returncode is not None:
                    raise RuntimeError(f"{command[0]} exited:\n{log.read_text()[-2000:]}")
                await asyncio.sleep(0.05)
            yield process.pid
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def _has_started(self, health: str) -> bool:
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{health}/readyz") as response:
                repository = await self.kube.get(HELM_REPOSITORY, NAMESPACE, "local")
                return response.ok and "artifact" in repository.get("status", {})
        return False


@contextlib.asynccontextmanager
async def fresh(archive: Path, *others: Path) -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="helmrunner-bench-") as folder:
        served = Path(folder, "charts")
        served.mkdir()
        for number, each in enumerate((archive, *others)):
            shutil.copy(each, served / f"{number}.tgz")
        async with (
            Sandbox.temporary(controller=False, charts=served) as sandbox,
            KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        ):
            yield Stage(sandbox, kube, Chart.read(archive), Path(folder))


def checkouts(other: Path | None) -> list[tuple[str, Path]]:
    return [("helmrunner", CHECKOUT), *([("other checkout", other)] if other else [])]


def _address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"
