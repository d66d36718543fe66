"""Many settled releases in one process: a restart, an interval at rest, the server, and Flux."""

import argparse
import asyncio
import contextlib
import os
import time
from unittest import mock

import aiohttp
import server
import usage
from stage import CHANGED, Stage, fresh

from helmrunner.api.resources import HELM_CHART, SECRET
from helmrunner.concurrency.tasks import background
from helmrunner.formats import durations
from settled import seed

Figures = dict[str, float]
_JITTER = 1.05
_SCRAPE_SECONDS = 60


async def settled(options: argparse.Namespace) -> Figures:
    async with contextlib.AsyncExitStack() as stack:
        # The API server holds 2 GiB, and would spend its time on garbage under the usual limit.
        with mock.patch.dict(os.environ, GOMEMLIMIT="8GiB"):
            on = await stack.enter_async_context(fresh(options.chart))
        del on.environment["GOMEMLIMIT"]
        await seed.fill(on, options.settled, options.interval)
        figures = await controller(on, options) | await server.figures(on)
        return figures | (await flux(on, options) if options.flux else {})


async def controller(on: Stage, options: argparse.Namespace) -> Figures:
    last, records = seed.keys(options.settled - 1)[-1], await _count_records(on)
    changed = seed.release(on, last, CHANGED | {"ui": {"message": time.ctime()}}, options.interval)
    started = time.monotonic()
    async with on.helmrunner() as pid:
        figures = {"restart: the controller is ready, s": time.monotonic() - started}
        async with usage.loop_delays(on.health_addr) as delays:
            took = await on.roll_out([changed], last.namespace)
            figures["restart: then a changed release is, s"] = took
            helm = usage.cpu_seconds(pid)[1]
            figures["restart: the sweep is done, s"] = await usage.until_idle(pid)
            figures["restart: CPU of Helm in the sweep, s"] = usage.cpu_seconds(pid)[1] - helm
            await _scrape(on)
        figures["restart: unasked revisions"] = await _count_records(on) - records - 1
        figures |= usage.longest_block(delays)
        async with background(_keep_scraping(on)):
            figures |= await usage.at_rest(on.kube, [pid], _one_interval(options))
        return figures | {"peak resident, MiB": usage.peak_mib(pid)}


async def flux(on: Stage, options: argparse.Namespace) -> Figures:
    async with on.flux(options.flux, options.flux_source) as pids:
        # Flux is never idle. It has taken over an interval after it has built the last chart.
        while await _any_chart_is_ours(on):
            await asyncio.sleep(10)
        await asyncio.sleep(_one_interval(options))
        figures = await usage.at_rest(on.kube, pids, _one_interval(options))
    return {f"Flux {label}": value for label, value in figures.items()}


def _one_interval(options: argparse.Namespace) -> float:
    return durations.parse(options.interval) * _JITTER


async def _count_records(on: Stage) -> int:
    return len(await on.kube.list(SECRET, labels="owner=helm", metadata_only=True))


async def _any_chart_is_ours(on: Stage) -> bool:
    urls = (chart["status"].get("url", "") for chart in await on.kube.list(HELM_CHART))
    return any(not url.startswith("http") for url in urls)


async def _scrape(on: Stage) -> None:
    async with aiohttp.request("GET", f"http://{on.metrics_addr}/metrics") as response:
        response.raise_for_status()
        async for _ in response.content.iter_any():
            pass


async def _keep_scraping(on: Stage) -> None:
    while True:
        await asyncio.sleep(_SCRAPE_SECONDS)
        await _scrape(on)
