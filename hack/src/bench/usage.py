"""What a process and the API server have used."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

import aiohttp

from helmrunner.kube.client import KubeClient

_WRITES = re.compile(
    r'^apiserver_request_total\{(?=.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)")(.*)\} (\d+)', re.M
)
_NOT_OURS = re.compile(r'resource="(leases|\w+reviews)"')


def cpu_seconds(pid: int) -> tuple[float, float]:
    """The process's own, and that of the children that it has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system, child_user, child_system = (
        int(n) / os.sysconf("SC_CLK_TCK") for n in fields[11:15]
    )
    return user + system, child_user + child_system


def memory_mib(pid: int, field: str) -> float:
    with contextlib.suppress(OSError):
        if found := re.search(
            rf"^{field}: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M
        ):
            return int(found[1]) / 1024
    return 0.0


def peak_mib(pid: int) -> float:
    found = re.search(r"^VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    return int(found[1]) / 1024 if found else 0.0


def children(pid: int) -> list[int]:
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


async def api_writes(kube: KubeClient) -> int:
    """Without dry runs, access reviews and the renewals of the API server's own Lease."""
    async with kube.stream("GET", "/metrics") as response:
        text = await response.text()
    counted = (each for each in _WRITES.findall(text) if 'dry_run=""' in each[0])
    return sum(int(count) for labels, count in counted if not _NOT_OURS.search(labels))


async def at_rest(kube: KubeClient, pids: Sequence[int], seconds: float) -> dict[str, float]:
    """The sum over the processes. `seconds` must let every release be reconciled."""

    def used() -> list[float]:
        return [sum(each) for each in zip(*map(cpu_seconds, pids), strict=True)]

    writes, (own, programs) = await api_writes(kube), used()
    await asyncio.sleep(seconds)
    own_after, programs_after = used()
    return {
        "at rest: % of a core": (own_after - own) / seconds * 100,
        "at rest: resident, MiB": sum(memory_mib(pid, "Rss") for pid in pids),
        "at rest: API writes": await api_writes(kube) - writes,
        "at rest: CPU of child processes, s": programs_after - programs,
    }


async def until_idle(pid: int) -> float:
    """Until the process has used under a tenth of a core for three seconds."""
    started, used = time.monotonic(), -1.0
    async with asyncio.timeout(1800):
        while (now := cpu_seconds(pid)[0]) - used > 0.3:
            used = now
            await asyncio.sleep(3)
    return time.monotonic() - started - 3


@contextlib.asynccontextmanager
async def _sampling(
    measure: Callable[[], Awaitable[float]], pause: float
) -> AsyncIterator[list[float]]:
    samples: list[float] = []

    async def sample() -> None:
        while True:
            samples.append(await measure())
            await asyncio.sleep(pause)

    sampler = asyncio.create_task(sample())
    try:
        yield samples
    finally:
        sampler.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await sampler


def process_tree_pss(pid: int) -> contextlib.AbstractAsyncContextManager[list[float]]:
    async def measure() -> float:
        return sum(memory_mib(each, "Pss") for each in [pid, *children(pid)])

    return _sampling(measure, 0.5)


def longest_block(delays: Sequence[float]) -> dict[str, float]:
    return {"longest block of the event loop, ms": max(delays) * 1000}


@contextlib.asynccontextmanager
async def loop_delays(health_addr: str) -> AsyncIterator[list[float]]:
    """The event loop answers /healthz, so an answer takes as long as the loop is blocked."""
    async with aiohttp.ClientSession() as session:

        async def measure() -> float:
            started = time.monotonic()
            async with session.get(f"http://{health_addr}/healthz") as response:
                await response.read()
            return time.monotonic() - started

        async with _sampling(measure, 0.02) as samples:
            yield samples
