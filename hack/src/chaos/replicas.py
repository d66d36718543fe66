"""Controller processes that are started again when they end, as a kubelet would do."""

import asyncio
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from programs import Programs
from proxy import Proxy

from helmrunner.tools import pinned
from helmrunner.tools.process import with_parent_death_signal
from tests.support.ports import free_port

LEASE_SECONDS = 5
_CLEARING_SECONDS = 15
_FLAGS = (
    "--enable-leader-election",
    f"--leader-election-lease-duration={LEASE_SECONDS}s",
    "--leader-election-renew-deadline=4s",
    "--leader-election-retry-period=500ms",
    "--max-retry-delay=5s",
    "--graceful-shutdown-timeout=20s",
    "--log-level=debug",
)


@dataclass(frozen=True)
class Life:
    number: int
    process: asyncio.subprocess.Process
    metrics: str
    cache: Path
    log: Path


class Replicas:
    def __init__(self, folder: Path, proxy: Proxy, programs: Programs) -> None:
        self.lives: dict[int, Life] = {}
        self.orphans: list[str] = []
        self.logs = folder / "logs"
        self.temporary = folder / "tmp"
        self._folder = folder
        self._proxy = proxy
        self._programs = programs
        self._environment = os.environ | {
            pinned.OVERRIDE: str(programs.bin),
            "RUNTIME_NAMESPACE": "default",
        }
        self._keepers: list[asyncio.Task[None]] = []
        self.logs.mkdir()
        self.temporary.mkdir()

    def running(self) -> list[Life]:
        return [life for life in self.lives.values() if life.process.returncode is None]

    def start(self) -> None:
        self._keepers = [asyncio.create_task(self._keep(name)) for name in ("a", "b")]

    async def stop(self) -> list[str]:
        """Names those that had to be killed."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        stubborn = []
        for life in self.running():
            life.process.terminate()
        for life in self.running():
            try:
                await asyncio.wait_for(life.process.wait(), 30)
            except TimeoutError:
                stubborn.append(f"controller {life.number} ignored SIGTERM")
                life.process.kill()
                await life.process.wait()
        return stubborn

    async def _keep(self, name: str) -> None:
        kubeconfig, cache = self._folder / f"kubeconfig-{name}", self._folder / f"cache-{name}"
        (temporary := self.temporary / name).mkdir()
        while True:
            number = self._proxy.admit(kubeconfig)
            metrics = f"127.0.0.1:{free_port()}"
            with (self.logs / f"{number:03}.log").open("wb") as log:
                process = await asyncio.create_subprocess_exec(
                    *with_parent_death_signal(sys.executable),
                    *("-m", "helmrunner", "run", *_FLAGS, "--health-addr=127.0.0.1:0"),
                    f"--metrics-addr={metrics}",
                    f"--kubeconfig={kubeconfig}",
                    f"--cache-dir={cache}",
                    env=self._environment | {"TMPDIR": str(temporary)},
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            self.lives[number] = Life(number, process, metrics, cache, Path(log.name))
            await process.wait()
            # Before the next start, which would clear up too.
            deadline = time.monotonic() + _CLEARING_SECONDS
            while (left := self._left_by(process.pid, temporary)) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            self.orphans += [f"{each} outlived controller {number}" for each in left]

    def _left_by(self, pid: int, temporary: Path) -> list[str]:
        runs = [run for run in self._programs.runs() if run.parent == pid and run.is_alive]
        return [*map(str, temporary.iterdir()), *(f"{run.verb} as {run.pid}" for run in runs)]
