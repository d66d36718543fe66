"""Installs, upgrades and uninstalls each chart archive, by plain Helm and by the controller.

Exits 0 if every release became Ready twice and left the same objects as plain Helm left.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helmrunner.api import resources
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.chart import Chart
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release import conditions
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned

# These follow their owners, a moment later.
DERIVED = {"events", "pods", "replicasets", "controllerrevisions", "leases", "componentstatuses"}
DERIVED |= {"ipaddresses", "endpoints", "helmreleases", "helmcharts"}
UPGRADE = {"helmrunnerTrial": "2"}


class Trial:
    def __init__(self, sandbox: Sandbox, kube: KubeClient) -> None:
        self.kube = kube
        self.environment = {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(sandbox.folder.path)}

    def run(self, program: str, *arguments: str, check: bool = True) -> str:
        command = [pinned.ensure() / program, *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if check and done.returncode:
            sys.exit(f"{program} {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def objects(self) -> set[str]:
        listed = self.run("kubectl", "api-resources", "--verbs=list", "-o", "name", check=False)
        kinds = [kind for kind in listed.split() if kind.partition(".")[0] not in DERIVED]
        columns = "custom-columns=K:.kind,NS:.metadata.namespace,N:.metadata.name"
        rows = self.run("kubectl", "get", ",".join(kinds), "-A", "--no-headers", "-o", columns)
        return {"/".join(row.split()) for row in rows.splitlines()}

    async def by_helm(self, chart: Chart) -> None:
        common = [chart.name, str(chart.path), "--wait", "--wait-for-jobs"]
        self.run("helm", "install", *common)
        self.run("helm", "upgrade", *common, "--set-string=global.helmrunnerTrial=2")
        self.run("helm", "uninstall", chart.name, "--wait")

    async def by_controller(self, chart: Chart) -> None:
        took = [await self.release(chart, {}), await self.release(chart, {"global": UPGRADE})]
        revisions = self.run("helm", "history", chart.name).splitlines()[1:]
        if len(revisions) != 2:
            sys.exit(f"{chart.name} has {len(revisions)} revisions instead of 2")
        await self.kube.delete(resources.HELM_RELEASE, "default", chart.name)
        self.run("kubectl", "wait", "--for=delete", "--timeout=5m", f"helmrelease/{chart.name}")
        print(f"  {chart.name}: Ready in {took[0]:.1f}s, upgraded in {took[1]:.1f}s", flush=True)

    async def release(self, chart: Chart, values: dict[str, object]) -> float:
        source = {"kind": "HelmRepository", "name": "local"}
        spec = {
            "interval": "1h",
            "chart": {"spec": {"chart": chart.name, "sourceRef": source}},
            "test": {"enable": True},
            "upgrade": {"crds": "CreateReplace"},
            "values": values,
        }
        wanted = HelmRelease.parse({"metadata": {"name": chart.name, "namespace": "default"}})
        started = time.monotonic()
        applied = await self.kube.apply(resources.HELM_RELEASE, wanted.dump() | {"spec": spec})
        selector = f"metadata.name={chart.name}"
        async for change in watch.follow(self.kube, resources.HELM_RELEASE, fields=selector):
            status = HelmRelease.parse(change.object).status
            ready = conditions.find(status.conditions, conditions.READY)
            if ready and ready.reason.endswith("Failed"):
                sys.exit(ready.message)
            if status.observed_generation == applied["metadata"]["generation"]:
                break
        if not ready or ready.status != "True":
            sys.exit(f"{chart.name} is not ready: {ready}")
        return time.monotonic() - started


async def leftovers(charts: list[Chart], resident: Chart | None, *, controller: bool) -> set[str]:
    with tempfile.TemporaryDirectory() as served:
        for chart in charts:
            shutil.copy(chart.path, served)
        async with (
            Sandbox.temporary(controller=controller, charts=Path(served)) as sandbox,
            KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        ):
            trial = Trial(sandbox, kube)
            if resident:
                trial.run("helm", "install", "resident", str(resident.path), "-n", "kube-system")
            before = trial.objects()
            for chart in charts:
                if not resident or chart.name != resident.name:
                    await (trial.by_controller if controller else trial.by_helm)(chart)
            return trial.objects() - before


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("charts", nargs="+", type=Path)
    parser.add_argument("--beside", type=Path, help="a chart that stays installed throughout")
    options = parser.parse_args()
    charts = [Chart.read(Path(os.path.realpath(path))) for path in options.charts]
    resident = Chart.read(options.beside.absolute()) if options.beside else None
    ours = await leftovers(charts, resident, controller=True)
    plain = await leftovers(charts, resident, controller=False)
    for name in sorted(ours ^ plain):
        print(f"  left only by {'helmrunner' if name in ours else 'plain Helm'}: {name}")
    print(f"{len(ours)} objects left by helmrunner, {len(plain)} by plain Helm")
    return int(ours != plain)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
