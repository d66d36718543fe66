"""Each kind of work. A scenario runs one round and returns its figures by name."""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import stage
import usage
from commands import commands
from findings import findings
from first_demo import demo
from objects import objects
from repository import repository
from round_trips import round_trips
from settled import settled
from stage import CHANGED, NAMESPACE, VALUES, Stage

from helmrunner.api.resources import (
    DEPLOYMENT,
    HELM_RELEASE,
    POD,
    SECRET,
    SERVICE,
    Object,
    Resource,
)

Figures = dict[str, float]
STUCK = VALUES | {"replicaCount": 1, "podAnnotations": {"sandbox.helmrunner.io/outcome": "unready"}}


async def fleet(options: argparse.Namespace) -> Figures:
    names = _names(options.releases)
    stock = await _stock(options.chart, names, [VALUES, CHANGED], at_once=4)

    async def work(on: Stage) -> list[float]:
        return [await on.roll_out(on.manifest(n, v) for n in names) for v in (VALUES, CHANGED)]

    figures = {"stock installs, s": stock[0], "stock upgrades, s": stock[1]}
    contest, block = await _contest(options, options.chart, work)
    for contender, took in contest.items():
        figures[f"{contender} installs / stock"] = took[0] / stock[0]
        figures[f"{contender} upgrades / stock"] = took[1] / stock[1]
    return figures | _against(contest, "installs", "upgrades") | block


async def chain(options: argparse.Namespace) -> Figures:
    names = _names(10)
    (stock,) = await _stock(options.chart, names, [VALUES], at_once=1)

    async def work(on: Stage) -> list[float]:
        needs = [[], *([{"name": name}] for name in names)]
        links = [on.manifest(n, VALUES, dependsOn=d) for n, d in zip(names, needs, strict=False)]
        return [await on.roll_out(reversed(links))]

    took, block = await _contest(options, options.chart, work)
    figures = {f"{name} / stock": each[0] / stock for name, each in took.items()}
    return {"stock, s": stock} | figures | _against(took, "chain") | block


async def crowded(options: argparse.Namespace) -> Figures:
    async with (
        stage.fresh(options.chart) as on,
        on.helmrunner(),
        usage.loop_delays(on.health_addr) as delays,
    ):

        async def quick(prefix: str) -> float:
            took = [await on.roll_out([on.manifest(n, VALUES)]) for n in _names(5, prefix)]
            return statistics.median(took)

        alone = await quick("alone")
        for name in _names(20, "stuck"):
            await on.kube.apply(HELM_RELEASE, on.manifest(name, STUCK), manager="bench")
        await _until(lambda: _counts(on, POD, 20))
        figures = {"alone, s": alone, "beside 20 waiting / alone": await quick("quick") / alone}
    return figures | usage.longest_block(delays)


async def drift(options: argparse.Namespace) -> Figures:
    async with (
        stage.fresh(options.chart) as on,
        on.helmrunner(),
        usage.loop_delays(on.health_addr) as delays,
    ):
        values = VALUES | {"fullnameOverride": "web"}
        watched = on.manifest("web", values, interval="1h", driftDetection={"mode": "enabled"})
        await on.roll_out([watched])

        async def restored() -> bool:
            return (await on.kube.get(DEPLOYMENT, NAMESPACE, "web"))["spec"]["replicas"] == 0

        await on.kube.patch(DEPLOYMENT, NAMESPACE, "web", {"spec": {"replicas": 1}}, manager="hand")
        edit = await _until(restored)
        await on.kube.delete(SERVICE, NAMESPACE, "web")
        deletion = await _until(lambda: on.kube.find(SERVICE, NAMESPACE, "web"))
    figures = {"edit put right, s": edit, "deletion put right, s": deletion}
    return figures | usage.longest_block(delays)


async def large(options: argparse.Namespace) -> Figures:
    rounds: list[Object] = [{}, {"commonLabels": {"round": "2"}}]
    stock = await _stock(options.large_chart, ["large"], rounds, at_once=1)
    async with (
        stage.fresh(options.large_chart) as on,
        on.helmrunner(),
        usage.loop_delays(on.health_addr) as delays,
    ):
        took = [await on.roll_out([on.manifest("large", values)]) for values in rounds]
    return {
        "stock install, s": stock[0],
        "stock upgrade, s": stock[1],
        "install / stock": took[0] / stock[0],
        "upgrade / stock": took[1] / stock[1],
        **usage.longest_block(delays),
    }


async def scale(options: argparse.Namespace) -> Figures:
    few, many = options.releases, options.releases * 10
    async with stage.fresh(options.chart) as on, on.helmrunner():
        small = await on.roll_out(on.manifest(name, VALUES) for name in _names(few))
    async with stage.fresh(options.chart) as on:
        async with on.helmrunner() as pid:
            async with (
                usage.process_tree_pss(pid) as pss,
                usage.loop_delays(on.health_addr) as delays,
            ):
                took = await on.roll_out(on.manifest(name, VALUES) for name in _names(many))
            figures = {
                f"{few} installs, s": small,
                f"{many} installs, s": took,
                f"time per release / that of {few}": took / many / (small / few),
                "peak PSS with Helm, MiB": max(pss),
                **usage.longest_block(delays),
            }
            figures["until idle afterwards, s"] = await usage.until_idle(pid)
            figures |= await usage.at_rest(on.kube, [pid], 63)
        async with on.helmrunner() as pid:
            figures["restart: a changed release is Ready, s"] = await on.roll_out(
                [on.manifest(_names(many)[-1], CHANGED)]
            )
            figures["restart: the sweep is done, s"] = await usage.until_idle(pid)
            figures["restart: CPU of Helm, with that change, s"] = usage.cpu_seconds(pid)[1]
        records = await on.kube.list(SECRET, NAMESPACE, labels="owner=helm", metadata_only=True)
    return figures | {"restart: unasked revisions": len(records) - many - 1}


async def _stock(chart: Path, names: list[str], rounds: list[Object], at_once: int) -> list[float]:
    took = []
    async with stage.fresh(chart) as on:
        for verb, values in zip(("install", "upgrade"), rounds, strict=False):
            with tempfile.NamedTemporaryFile("w") as file:
                print(json.dumps(values), file=file, flush=True)
                took.append(await on.stock(verb, names, Path(file.name), at_once=at_once))
    return took


async def _contest(
    options: argparse.Namespace, chart: Path, work: Callable[[Stage], Awaitable[list[float]]]
) -> tuple[dict[str, list[float]], Figures]:
    """Each contender's times, and the longest block of our event loop."""
    took, blocks = {}, {}
    # The two take turns at going first, since the machine's speed drifts.
    for name, checkout in stage.checkouts(options.against)[:: 1 if options.round % 2 else -1]:
        async with (
            stage.fresh(chart) as on,
            on.helmrunner(checkout),
            usage.loop_delays(on.health_addr) as delays,
        ):
            took[name] = await work(on)
        blocks[name] = usage.longest_block(delays)
    for name, flags in (
        {"Flux": (), "tuned Flux": stage.FLUX_TUNING}.items() if options.flux else ()
    ):
        async with stage.fresh(chart) as on, on.flux(options.flux, options.flux_source, *flags):
            took[name] = await work(on)
    return took, blocks["helmrunner"]


def _against(took: dict[str, list[float]], *labels: str) -> Figures:
    pairs = zip(labels, took["helmrunner"], took.get("other checkout", ()), strict=False)
    return {f"{label} / other checkout": ours / theirs for label, ours, theirs in pairs}


async def _until(check: Callable[[], Awaitable[object]]) -> float:
    started = time.monotonic()
    async with asyncio.timeout(300):
        while not await check():
            await asyncio.sleep(0.02)
    return time.monotonic() - started


async def _counts(on: Stage, resource: Resource, count: int) -> bool:
    return len(await on.kube.list(resource, NAMESPACE, metadata_only=True)) >= count


def _names(count: int, prefix: str = "app") -> list[str]:
    return [f"{prefix}-{number}" for number in range(count)]


_ALL = (
    fleet,
    chain,
    crowded,
    drift,
    large,
    objects,
    round_trips,
    scale,
    settled,
    repository,
    findings,
    commands,
    demo,
)
ALL = {each.__name__: each for each in _ALL}
