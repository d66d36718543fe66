"""Waiting for the API server does not count as rendering, up to the release's timeout."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from helmrunner.concurrency import stopwatch
from helmrunner.concurrency.stopwatch import Stopwatch
from helmrunner.helm.actions import control
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.errors import ActionAborted, ActionError
from helmrunner.helm.runner import HelmRunner
from helmrunner.release.values import Values
from helmrunner.tools import process
from tests.support import charts

LOOKUP = '{{ $_ := lookup "v1" "ConfigMap" $.Release.Namespace "slow" }}'
FOR_EVER = "{{ range until 9999 }}{{ range until 9999 }}%s{{ end }}{{ end }}"


@pytest.fixture
def clock(monkeypatch):
    """The time of the limit, which passes only when a test says so."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(control, "time", clock)
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(control, "RENDER_SECONDS", 0.01)
    return clock


@pytest.fixture
def slow_lookups(bench, clock, monkeypatch):
    """Each lookup takes two minutes."""
    stream = bench.kube.stream

    def slow(method, target, **options):
        clock.now += 120 * target.endswith("/slow")
        return stream(method, target, **options)

    monkeypatch.setattr(bench.kube, "stream", slow)


async def run(bench, how, template):
    chart = bench.chart({"cm.yaml": template + "\n" + charts.CONFIG_MAP})
    if how == "install":
        return await bench.install(chart, timeout="30m")
    release = bench.helm_release(timeout="30m")
    return await DryRun(bench.runner.context, release, chart, Values(), bench.cluster).render()


@pytest.mark.parametrize("how", ["install", "dry run"])
async def test_slow_reads_are_not_rendering(bench, clock, slow_lookups, how):
    assert await run(bench, how, LOOKUP * 2)
    assert clock.now == 240


async def test_an_action_with_slow_reads_lets_another_start(bench, clock, tools, monkeypatch):
    stream, asked, answer = bench.kube.stream, asyncio.Event(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def stalling(method, target, **options):
        if target.endswith("/slow"):
            clock.now += 120
            asked.set()
            await answer.wait()
        async with stream(method, target, **options) as response:
            yield response

    monkeypatch.setattr(bench.kube, "stream", stalling)
    slow = bench.chart({"cm.yaml": LOOKUP + "\n" + charts.CONFIG_MAP})
    monkeypatch.setattr(control, "RENDER_SECONDS", 180)
    async with HelmRunner(tools, concurrent=1) as bench.runner, asyncio.TaskGroup() as tasks:
        waiting = tasks.create_task(bench.install(slow, name="stalled"))
        await asked.wait()
        await bench.install(bench.chart({"cm.yaml": charts.CONFIG_MAP}))
        assert not waiting.done()
        answer.set()


@pytest.mark.parametrize(("how", "limit"), [("install", "30m"), ("dry run", "5m")])
async def test_endless_lookups_are_stopped(bench, slow_lookups, monkeypatch, how, limit):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0)  # A template ignores SIGTERM.
    with pytest.raises((ActionError, ActionAborted), match=f"not finished rendering.* of {limit}"):
        await run(bench, how, FOR_EVER % LOOKUP)


async def test_the_time_between_reads_counts(clock):
    api_wait, exceeded = Stopwatch(), asyncio.Event()
    limit = control.RenderLimit(api_wait, timeout=1800)
    with limit.calling(exceeded.set):
        with api_wait.running(), api_wait.running():
            clock.now += 600
        clock.now += 1
        await exceeded.wait()
    assert api_wait.seconds == 600
    assert "timeout" not in str(limit.error())
