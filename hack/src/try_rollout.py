"""Rolls charts out to three waves of releases, in a sandbox of its own.

A good version must reach every wave, in order. One whose Pods crash after turning Ready must be
rolled back in the first wave and reach no other. The controller is killed at random meanwhile.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from pathlib import Path

from helmrunner.api.resources import HELM_RELEASE, NAMESPACE, SECRET, Object
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.release import record
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import metrics, rollout
from tests.support.controller import Controller
from tests.support.releases import Releases, condition
from tests.support.repository import ChartRepository, serving
from tests.support.waiting import eventually

WAVES = (1, 2, 3)
CRASH_SECONDS, SOAK_SECONDS, REST_SECONDS = 10, 20, 30
_TIMEOUT = 600


class Trial:
    def __init__(self, releases: Releases, sandbox: Sandbox, folder: Path, seed: int) -> None:
        self.releases = releases
        self.kills = 0
        self.faults = 0
        self.stored: dict[tuple[int, str], list[datetime]] = {}
        """By wave and chart version, when each of Helm's records was started."""
        self._random = random.Random(seed)
        self._start = lambda: Controller([], directory=folder, kubeconfig=sandbox.kubeconfig)
        self.controller = self._start()

    def check(self, holds: object, claim: str) -> None:
        print(f"{'ok   ' if holds else 'FAULT'} {claim}", flush=True)
        self.faults += not holds

    async def follow_records(self) -> None:
        async for type_, secret in watch.follow(self.releases.kube, SECRET, labels="owner=helm"):
            if type_ == "ADDED":
                stored = record.Record.from_secret(secret)
                place = _wave_of(stored.name), stored.chart["version"]
                self.stored.setdefault(place, []).append(datetime.fromisoformat(stored.started))

    @contextlib.asynccontextmanager
    async def killing(self) -> AsyncIterator[None]:
        """Some outages outlast a soak, which must then not count as passed unseen."""

        async def kill_at_random() -> None:
            while True:
                await asyncio.sleep(self._random.uniform(3, 25))
                self.controller.kill()
                self.kills += 1
                try:
                    await asyncio.sleep(self._random.choice([0, 2, SOAK_SECONDS + 2]))
                finally:
                    self.controller = self._start()

        killer = asyncio.create_task(kill_at_random())
        try:
            yield
        finally:
            killer.cancel()
            await asyncio.gather(killer, return_exceptions=True)

    async def publish(self, version: str, *, crashes: bool = False) -> None:
        values = {"outcome": "crash-later", "delay": f"{CRASH_SECONDS}s"} if crashes else {}
        await self.releases.publish(rollout.app(version), version, values=values)

    async def until_each(self, check: Callable[[int, Object], object]) -> None:
        async def holds() -> None:
            for obj in await self.releases.kube.list(HELM_RELEASE, self.releases.namespace):
                name = obj["metadata"]["name"]
                has_history = obj["status"].get("history")
                assert has_history and check(_wave_of(name), obj), f"{name}: {obj['status']}"

        await eventually(holds, _TIMEOUT)

    async def until_all_run(self, version: str) -> None:
        await self.until_each(lambda _, e: rollout.version_of(e) == version and _is(e, "Healthy"))

    async def work_done(self) -> tuple[int, float]:
        """The API server's requests for releases, other than watches, and the reconciles."""
        async with self.releases.kube.stream("GET", "/metrics") as response:
            text = await response.text()
        lines = re.findall(r"^apiserver_request_total\{(.*)\} (\d+)", text, re.M)
        ours = re.compile(r'resource="(helm\w+|secrets|deployments)"')
        requests = sum(
            int(n) for labels, n in lines if ours.search(labels) and "WATCH" not in labels
        )
        found = await metrics.scrape(self.controller)
        name = "controller_runtime_reconcile_time_seconds_count"
        return requests, found.value(name, controller="helmrelease")


async def run(trial: Trial, size: int) -> None:
    releases = trial.releases
    await trial.publish("1.0.0")
    for wave in WAVES:
        given = {rollout.FOLLOWS: f"wave={wave - 1}", rollout.SOAK: f"{SOAK_SECONDS}s"}
        given = (given if wave > 1 else {}) | {rollout.VERIFY_FOR: f"{SOAK_SECONDS}s"}
        releases.labels = {"wave": str(wave)}
        for number in range(size):
            await releases.apply(f"w{wave}-{number}", annotations=given, upgrade=rollout.ROLLS_BACK)
    releases.labels = {}
    await trial.until_all_run("1.0.0")

    await good_version(trial, "1.1.0")
    await trial.publish("1.2.0", crashes=True)
    async with trial.killing():
        await trial.until_each(_has_stopped)
    trial.check(len(trial.stored[1, "1.2.0"]) >= size, "1.2.0 was rolled back in the first wave")
    await asyncio.to_thread(trial.controller.wait_until_ready)
    await asyncio.sleep(REST_SECONDS)  # A restart checks each release once.
    before = await trial.work_done()
    await asyncio.sleep(REST_SECONDS)
    done = [now - then for now, then in zip(await trial.work_done(), before, strict=True)]
    said = f"{done[0]} requests and {done[1]:.0f} reconciles in {REST_SECONDS} s of waiting"
    trial.check(not any(done), said)

    await good_version(trial, "1.3.0")
    reached = [wave for wave in WAVES if (wave, "1.2.0") in trial.stored]
    trial.check(reached == [1], f"Helm stored 1.2.0 in the waves {reached}")
    print(f"The controller was killed {trial.kills} times.")


async def good_version(trial: Trial, version: str) -> None:
    began = time.monotonic()
    await trial.publish(version)
    async with trial.killing():
        await trial.until_all_run(version)
    await asyncio.to_thread(trial.controller.wait_until_ready)
    times = [trial.stored[wave, version] for wave in WAVES]
    gaps = [(min(then) - max(first)).total_seconds() for first, then in itertools.pairwise(times)]
    took = f"{version} reached all in {time.monotonic() - began:.0f} s"
    trial.check(min(gaps) >= SOAK_SECONDS, f"{took}, with {gaps} s between the waves")


def _has_stopped(wave: int, obj: Object) -> bool:
    if wave == 1:
        is_back = _is(obj, "Remediated") and _is(obj, "Stalled") and _is(obj, "Healthy")
        return is_back and rollout.version_of(obj) == "1.1.0"
    said = (condition(obj, "Synced") or {}).get("message", "")
    return _is(obj, "Ready") and "it failed on waves/w1-" in said


def _is(obj: Object, type_: str) -> bool:
    return bool((condition(obj, type_) or {}).get("status") == "True")


def _wave_of(name: str) -> int:
    return int(name[1])


async def main() -> int:
    parser = argparse.ArgumentParser("hack/try-rollout", description=__doc__)
    parser.add_argument("--size", type=int, default=10, help="the releases in each wave")
    parser.add_argument("--seed", type=int, default=1, help="decides when the controller is killed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        async with (
            Sandbox.temporary(folder / "sandbox", controller=False) as sandbox,
            KubeClient(ClusterConfig.load(sandbox.kubeconfig)) as kube,
        ):
            os.environ[pinned.OVERRIDE] = sandbox.state.tools
            await kube.create(NAMESPACE, {"metadata": {"name": "waves"}})
            with serving(folder / "served") as (url, root):
                repository = ChartRepository(f"{url}/charts", root / "charts")
                releases = Releases(kube, "waves", repository, folder / "packages", None)
                trial = Trial(releases, sandbox, folder, options.seed)
                following = asyncio.create_task(trial.follow_records())
                try:
                    await run(trial, options.size)
                finally:
                    following.cancel()
                    trial.controller.kill()
    return int(bool(trial.faults))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
