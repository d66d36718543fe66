"""Installs, upgrades and rolls back a chart, and stops a staged rollout. Started by hack/demo."""

import argparse
import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import demo_rollout
from rich.console import Console
from rich.text import Text

from helmrunner.api import resources
from helmrunner.api.resources import Object
from helmrunner.errors import SandboxError
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import KubeError
from helmrunner.sandbox import outcomes, processes, programs
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.sandbox.folder import default_directory

ROOT = Path(__file__).resolve().parents[2]
NAMESPACE, NAME = "default", "demo"
STEP_SECONDS = 120
SERVER = "server"

FIRST = {"message": "Hello", "podAnnotations": {outcomes.DELAY: "1s"}}
GOOD = FIRST | {"message": "Hello again", "replicas": 2, "image": {"tag": "1.37"}}
BAD = GOOD | {"image": {"tag": "no-such-tag"}, "podAnnotations": {outcomes.OUTCOME: "no-image"}}

console = Console(highlight=False, markup=False, soft_wrap=True)

Conditions = dict[str, Object]


class DemoError(Exception):
    pass


def helm_release(values: Object, *, upgrade_timeout: str) -> Object:
    source = {"kind": "HelmRepository", "name": "local"}
    return {
        "apiVersion": resources.HELM_RELEASE.api_version,
        "kind": resources.HELM_RELEASE.kind,
        "metadata": {"namespace": NAMESPACE, "name": NAME},
        "spec": {
            "interval": "5m",
            "chart": {"spec": {"chart": "demo", "sourceRef": source, "interval": "10s"}},
            "test": {"enable": True},
            "upgrade": {"timeout": upgrade_timeout, "remediation": {"remediateLastFailure": True}},
            "values": values,
        },
    }


def holds(conditions: Conditions, kind: str) -> bool:
    return conditions.get(kind, {}).get("status") == "True"


def tested(conditions: Conditions) -> bool:
    return holds(conditions, "Ready") and holds(conditions, "TestSuccess")


def rolled_back(conditions: Conditions) -> bool:
    return holds(conditions, "Remediated") and "Released" in conditions


class Demo:
    def __init__(self, sandbox: Sandbox, kube: KubeClient) -> None:
        self._sandbox = sandbox
        self._kube = kube
        self._started = time.monotonic()

    async def run(self) -> None:
        await self._step("1. Install and test", FIRST, tested)
        await self._step("2. Upgrade to a newer image and two replicas", GOOD, tested)
        # These are installed while the next step waits for its timeout.
        await demo_rollout.apply(self._kube, demo_rollout.GOOD)
        title = "3. Upgrade to an image that does not exist, with 5s to become ready"
        conditions = await self._step(title, BAD, rolled_back, upgrade_timeout="5s")
        if conditions["Released"]["reason"] != "UpgradeFailed" or holds(conditions, "Ready"):
            raise DemoError(f"the bad upgrade was not reported as failed: {conditions}")
        console.print("\nRolled back, because:", style="bold")
        cause = conditions["Released"]["message"]
        console.print(textwrap.indent(cause, "  "))
        if "cannot pull image busybox:no-such-tag" not in cause:
            raise DemoError("the cause does not name the missing image")
        await self._verify()
        await self._roll_out()

    async def show_events(self) -> None:
        async for change, event in watch.follow(self._kube, resources.EVENT, NAMESPACE):
            if change != "ADDED":
                continue
            kind = event["involvedObject"]["kind"]
            warning = event.get("type") == "Warning"
            if warning or kind in ("HelmRelease", "Deployment"):
                self._line(f"{kind} event", event, "yellow" if warning else "dim")

    async def _step(
        self,
        title: str,
        values: Object,
        done: Callable[[Conditions], bool],
        *,
        upgrade_timeout: str = "1m",
    ) -> Conditions:
        console.print(f"\n{title}", style="bold")
        wanted = helm_release(values, upgrade_timeout=upgrade_timeout)
        applied = await self._kube.apply(resources.HELM_RELEASE, wanted, manager="demo")
        return await self._follow(applied, done)

    async def _follow(
        self,
        applied: Object,
        done: Callable[[Conditions], bool],
        *,
        show: Sequence[str] = ("Ready",),
    ) -> Conditions:
        """Prints the changes of the conditions in `show`, until `done` holds."""
        shown: dict[str, object] = {}
        changes = watch.follow(self._kube, resources.HELM_RELEASE, applied["metadata"]["namespace"])
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STEP_SECONDS):
                async for _, release in changes:
                    conditions = {
                        condition["type"]: condition
                        for condition in release.get("status", {}).get("conditions", [])
                        if condition.get("observedGeneration") == applied["metadata"]["generation"]
                    }
                    for each in filter(None, map(conditions.get, show)):
                        if shown.get(each["type"]) != (now := (each["status"], each["message"])):
                            shown[each["type"]] = now
                            style = {"True": "green", "False": "red"}.get(each["status"], "cyan")
                            self._line(f"{each['type']}={each['status']}", each, style)
                    if done(conditions):
                        return conditions
                    if holds(conditions, "Stalled"):
                        raise DemoError(f"the release stalled: {conditions['Stalled']['message']}")
        log = "\n".join(self._sandbox.log(programs.CONTROLLER)[-20:])
        raise DemoError(f"no outcome within {STEP_SECONDS}s. The controller's log ends:\n{log}")

    async def _roll_out(self) -> None:
        stages, name = list(demo_rollout.STAGES), demo_rollout.NAME
        title = f"4. Roll out a version whose Pods crash after turning Ready: {' -> '.join(stages)}"
        console.print(f"\n{title}", style="bold")
        for stage in stages:
            installed = await self._kube.get(resources.HELM_RELEASE, stage, name)
            await self._follow(installed, lambda found: holds(found, "Healthy"), show=())
        first, second, _ = await demo_rollout.apply(self._kube, demo_rollout.BAD)
        await self._follow(first, rolled_back, show=("Ready", "Verified"))
        await self._follow(second, demo_rollout.is_stopped, show=())
        console.print("\n$ helmrunner rollout -A", style="bold")
        command = [sys.executable, "-m", "helmrunner", "rollout", "-A"]
        command += [f"--kubeconfig={self._sandbox.kubeconfig}"]
        listed, *histories = await asyncio.gather(
            asyncio.to_thread(subprocess.run, command),
            *(self._helm("history", name, "--output=json", "-n", stage) for stage in stages),
        )
        if listed.returncode:
            raise DemoError("`helmrunner rollout` failed")
        statuses = [[revision["status"] for revision in json.loads(each)] for each in histories]
        if statuses != [["superseded", "failed", "deployed"], ["deployed"], ["deployed"]]:
            raise DemoError(f"Helm's histories are not those of a stopped rollout: {statuses}")
        others = " and ".join(stages[1:])
        console.print(f"\n{stages[0]} was rolled back. Helm has no second revision in {others}.")

    async def _verify(self) -> None:
        """Asks plain Helm and the cluster, instead of taking the controller's word."""
        console.print(f"\n$ helm history {NAME}", style="bold")
        console.print(await self._helm("history", NAME), end="")
        history = json.loads(await self._helm("history", NAME, "--output=json"))
        statuses = [revision["status"] for revision in history]
        if statuses != ["superseded", "superseded", "failed", "deployed"]:
            raise DemoError(f"Helm's history is not the expected one: {statuses}")
        deployment = await self._kube.get(resources.DEPLOYMENT, NAMESPACE, NAME)
        image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
        ready = deployment["status"].get("readyReplicas", 0)
        if (image, ready) != ("busybox:1.37", 2):
            raise DemoError(f"the rollback left {ready} ready replicas of {image}")
        console.print(f"\nThe good upgrade is back: {ready} ready replicas of {image}.")

    async def _helm(self, *arguments: str) -> str:
        result = await asyncio.to_thread(
            subprocess.run,
            [f"{self._sandbox.state.tools}/helm", *arguments],
            env={
                "KUBECONFIG": str(self._sandbox.kubeconfig),
                "HOME": str(self._sandbox.folder.data),
            },
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise DemoError(f"helm {arguments[0]} failed: {result.stderr}")
        return result.stdout

    def _line(self, source: str, report: Object, style: str) -> None:
        elapsed = f"{time.monotonic() - self._started:5.1f}s "
        headline = report.get("message", "").partition("\n")[0]
        label = f"{source:<18} {report.get('reason', '')}: "
        console.print(Text.assemble((elapsed, "dim"), (label, style), headline))


def chart_folder(folder: Path) -> Path:
    """The checkout's charts, as links so that an edit is served, and those of the rollout."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for chart in (ROOT / "charts").iterdir():
        (folder / chart.name).symlink_to(chart)
    demo_rollout.write_charts(ROOT / "charts" / NAME, folder)
    return folder


def announce(program: str) -> None:
    console.print(f"  {program}", style="dim")


async def start_server(sandbox: Sandbox) -> None:
    """As one of the sandbox's own processes, so that it ends when the sandbox does."""
    command = [sys.executable, "-m", "helmrunner", "serve", "--listen=127.0.0.1:0"]
    command += [f"--kubeconfig={sandbox.kubeconfig}", "--cache-dir=server-cache"]
    async with sandbox.folder.locked():
        state = sandbox.state
        state.processes[SERVER] = processes.spawn(
            command,
            environment=os.environ,
            directory=sandbox.folder.data,
            log=sandbox.folder.log(SERVER),
        )
        sandbox.folder.write(state)
    announce(SERVER)


async def sign_in_link(sandbox: Sandbox) -> str:
    """The newest that the server has printed, since each works once."""
    deadline = time.monotonic() + STEP_SECONDS
    while sandbox.state.running(SERVER) and time.monotonic() < deadline:
        if links := re.findall(r"http\S+#token=\S+", "\n".join(sandbox.log(SERVER))):
            return str(links[-1])
        await asyncio.sleep(0.1)
    log = "\n".join(sandbox.log(SERVER)[-20:])
    raise DemoError(f"`helmrunner serve` printed no link. Its log ends:\n{log}")


async def show(sandbox: Sandbox) -> None:
    await start_server(sandbox)
    console.print(f"Watch it in the web page: {await sign_in_link(sandbox)}")
    async with KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube:
        demo = Demo(sandbox, kube)
        events = asyncio.create_task(demo.show_events())
        try:
            await demo.run()
        finally:
            events.cancel()


async def main(*, once: bool) -> None:
    console.print("Starting a sandbox: a real API server, with a simulated node", style="bold")
    if once:
        with tempfile.TemporaryDirectory() as scratch:
            charts = chart_folder(Path(scratch, "charts"))
            async with Sandbox.temporary(charts=charts, on_start=announce) as sandbox:
                await show(sandbox)
        return
    sandbox = Sandbox(default_directory().with_name("demo"), on_start=announce)
    await sandbox.down()
    await sandbox.up(charts=chart_folder(sandbox.folder.path.with_name("demo-charts")))
    program = shlex.quote(str(ROOT / ".venv/bin/helmrunner"))
    command = f"{program} sandbox"
    where = f"--dir {shlex.quote(str(sandbox.folder.path))}"
    try:
        await show(sandbox)
        fixed = json.dumps({"spec": {"values": {"image": None, "podAnnotations": None}}})
        console.print("\nOpen the web page:", style="bold")
        console.print(f"  {await sign_in_link(sandbox)}")
        console.print(f"  A link works once. The next is in {sandbox.folder.log(SERVER)}")
        console.print("\nExplore:", style="bold")
        console.print(f'  eval "$({command} env {where})"')
        console.print("  kubectl get helmreleases,pods")
        console.print(f"  kubectl describe helmrelease {NAME}")
        console.print(f"  {program} rollout -A")
        console.print("  flux get helmreleases -n default")
        console.print(f"  kubectl patch helmrelease {NAME} --type=merge -p '{fixed}'  # fixes it")
    finally:
        console.print(
            "\nThe sandbox and its web page are still running. To stop them:", style="bold"
        )
        console.print(f"  {command} down {where}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="hack/demo", description=__doc__.partition(" Started")[0])
    parser.add_argument("--once", action="store_true", help="stop the sandbox afterwards")
    try:
        asyncio.run(main(once=parser.parse_args().once))
    except (DemoError, KubeError, SandboxError) as error:
        sys.exit(f"The demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
