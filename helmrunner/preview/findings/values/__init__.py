"""Values that a HelmRelease sets, and that have no effect on what its chart renders.

The templates are read to choose suspects, and renders with changed values then confirm them.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.preview.findings import Finding
from helmrunner.preview.findings.values import check, lost, running, unused
from helmrunner.preview.findings.values.check import Check
from helmrunner.preview.findings.values.lost import OldChart
from helmrunner.preview.findings.values.prober import Unchecked
from helmrunner.preview.render import PreviewError, Renderer, RenderPlan

OpenPlan = Callable[[], AbstractAsyncContextManager[RenderPlan]]
NOT_RENDERED = RenderedManifests([], [], (), "Skip")
"""Stands for the manifests of a chart that refuses its values. The probes' copy does not."""


async def lost_since_running(
    renderer: Renderer, plan: RenderPlan, rendered: RenderedManifests
) -> list[Finding]:
    """Compares with the chart that the release runs. Call it inside the plan's block."""
    current = plan.current
    if not (current and _may_lose(plan)):
        return []
    if await asyncio.to_thread(running.is_known_same, plan, current):
        return []

    async def work(on: Check) -> None:
        files = await asyncio.to_thread(plan.preview.chart.files)
        await lost.find(on, files, await running.chart_of(renderer, plan, current, files))

    return await check.run(plan, rendered, work)


async def lost_since_base(
    base: OpenPlan, plan: RenderPlan, rendered: RenderedManifests
) -> list[Finding]:
    """Compares with the chart at a base commit. Call it inside the plan's block."""
    if not _may_lose(plan):
        return []

    async def work(on: Check) -> None:
        try:
            async with base() as old:
                was, chart = old.preview, plan.preview.chart
                archives = [await asyncio.to_thread(e.path.read_bytes) for e in (was.chart, chart)]
                if archives[0] == archives[1] or old.folder is not None:
                    return
                old_files = await asyncio.to_thread(was.chart.files)
        except PreviewError as error:
            raise Unchecked(f"the chart at the base cannot be had: {error}") from None
        await lost.find(on, await asyncio.to_thread(chart.files), OldChart(old_files, was.values))

    return await check.run(plan, rendered, work)


async def unused_in(plan: RenderPlan, rendered: RenderedManifests) -> list[Finding]:
    """The values that the plan's own chart has no use for. Call it inside the plan's block."""
    return await check.run(plan, rendered, unused.find) if plan.preview.values.data else []


def _may_lose(plan: RenderPlan) -> bool:
    return bool(plan.preview.values.data) and plan.folder is None
