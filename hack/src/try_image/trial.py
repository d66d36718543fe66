"""Installs the chart in a sandbox, and runs its Deployments from the image."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path

import sources
from build import Image
from container import Container, run_offline
from life import Life

from helmrunner.api.resources import DEPLOYMENT, LEASE
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import pod
from tests.support.programs import Program
from tests.support.releases import Releases
from tests.support.waiting import eventually

_HOME = "helmrunner"
_VALUES = {"image": {"repository": "example.invalid/helmrunner"}, "server": {"enabled": True}}
_TROUBLE = re.compile(r".*(?:read-only file|permission denied|forbidden|traceback).*", re.I)
# Only the download of programs needs a library that the image leaves out.
_IMPORTS = """
import importlib, pkgutil, zoneinfo, helmrunner
import azure.identity, azure.storage.blob, botocore.session, google.auth.transport.requests
import cel_expr_python.cel, pysequoia
zoneinfo.ZoneInfo("Europe/Berlin")
for module in pkgutil.walk_packages(helmrunner.__path__, "helmrunner."):
    if not module.name.endswith((".__main__", ".tools.download")):
        importlib.import_module(module.name)
"""


def check_contents(image: Image) -> None:
    # The home folder is the user's own, so only a read-only root refuses this.
    assert "Read-only" in run_offline(image, "sh", "-c", 'touch "$HOME/file" 2>&1; true')
    for program in ("helm", "kustomize", "cosign"):
        version = re.search(r"\d+\.\d+\.\d+", run_offline(image, program, "version"))
        print(f"ok  {program} {version and version[0]} starts")
    run_offline(image, "python", "-c", _IMPORTS)
    print("ok  every module and each cloud's SDK imports", flush=True)


async def run(image: Image, directory: Path) -> None:
    async with (
        Sandbox.temporary(directory / "sandbox", controller=False) as sandbox,
        KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        sources.serve(directory) as served,
    ):
        _install_chart(image, sandbox, directory)
        token = await pod.token(kube, "default", "developer")
        releases = Releases(kube, "default", None, directory / "charts", None)
        lives = [Life(releases, source, directory) for source in served]
        names = ", ".join(life.name for life in lives)

        def start(name: str, label: str) -> contextlib.AbstractAsyncContextManager[Container]:
            return _running(image, kube, name, directory / label)

        async with start(_HOME, "first") as leader:
            for step in (Life.install, Life.upgrade, Life.roll_back, Life.post_render):
                await _step(f"{step.__name__.replace('_', '-')}: {names}", *map(step, lives))
            async with start(f"{_HOME}-server", "server") as server:
                assert (await server.request("GET", "/"))[0] == 200
                for life in lives:
                    await _step(f"diff through the server: {life.name}", life.diff(server, token))
            print("ok  SIGTERM ends the server")
            async with start(_HOME, "second") as standby:
                await _step("SIGTERM lets an upgrade finish", _finish(leader, lives[0]))
                await _step("the standby takes over", _take_over(kube, standby, lives[0]))
                await _step("a second SIGTERM ends an upgrade", _interrupt(standby, lives[0]))
        await releases.patch(lives[0].name, values=None)
        async with start(_HOME, "third"):
            await _step("a new Pod recovers", releases.ready(lives[0].name, revision=8))
            await _step(f"uninstall: {names}", *map(Life.uninstall, lives))
        assert await _holder(kube) == ""
        print("ok  SIGTERM ends an idle controller, which gives up the Lease")


def _install_chart(image: Image, sandbox: Sandbox, directory: Path) -> None:
    variables = {"HOME": str(directory), "KUBECONFIG": str(sandbox.kubeconfig)}
    helm, kubectl = (Program([str(pinned.ensure() / n)], variables) for n in ("helm", "kubectl"))
    # The sandbox has installed the CRDs already.
    flags = ("-n", _HOME, "--create-namespace", "--take-ownership", "--force-conflicts", "-f-")
    helm("install", _HOME, image.folder / "chart", *flags, input=json.dumps(_VALUES))
    kubectl("create", "serviceaccount", "developer")
    # The server previews an upload with the caller's own rights.
    binding = ("--clusterrole=cluster-admin", "--serviceaccount=default:developer")
    kubectl("create", "rolebinding", "developer", *binding)


@contextlib.asynccontextmanager
async def _running(
    image: Image, kube: KubeClient, name: str, directory: Path
) -> AsyncIterator[Container]:
    deployment = await kube.get(DEPLOYMENT, _HOME, name)
    async with Container(image, kube, deployment, directory) as container:
        await container.pass_probes()
        assert set(container.processes()[0].uids()) == {65532}
        yield container
    assert container.process.returncode == 0, f"{name} exited {container.process.returncode}"
    assert not _TROUBLE.findall(container.log), _TROUBLE.findall(container.log)
    assert not (plain := re.findall(r"(?m)^[^{\n].*", container.log)), f"not JSON: {plain}"


async def _step(title: str, *work: Awaitable[object]) -> None:
    await asyncio.gather(*work)
    print(f"ok  {title}", flush=True)


async def _finish(leader: Container, life: Life) -> None:
    await life.begin_upgrade(6, delay="10s")
    await _begin_shutdown(leader)
    assert await life.record(6) == "pending-upgrade"
    await eventually(lambda: leader.process.poll() is not None)
    assert await life.record(6) == "deployed"


async def _take_over(kube: KubeClient, standby: Container, life: Life) -> None:
    async def leads() -> bool:
        return (await _holder(kube)).startswith(standby.name)

    await eventually(leads)
    await life.releases.reconcile(life.name)
    await life.releases.ready(life.name, revision=6)


async def _interrupt(leader: Container, life: Life) -> None:
    await life.begin_upgrade(7, outcome="hang")
    await _begin_shutdown(leader)
    leader.terminate()
    await eventually(lambda: leader.process.poll() is not None)
    assert await life.record(7) == "failed"


async def _begin_shutdown(container: Container) -> None:
    container.terminate()

    async def is_unready() -> bool:
        return (await container.request("GET", "/readyz", port="health"))[0] != 200

    await eventually(is_unready)


async def _holder(kube: KubeClient) -> str:
    (lease,) = await kube.list(LEASE, _HOME)
    return str(lease["spec"].get("holderIdentity", ""))
