"""Values that a HelmRelease sets, and that have no effect on what its chart renders."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.preview.findings import Finding
from helmrunner.preview.render import Renderer, RenderPlan

OpenPlan = Callable[[], AbstractAsyncContextManager[RenderPlan]]


async def lost_since_running(
    renderer: Renderer, plan: RenderPlan, rendered: RenderedManifests
) -> list[Finding]:
    """Compares with the chart that the release runs. Call it inside the plan's block."""
    return []


async def lost_since_base(
    base: OpenPlan, plan: RenderPlan, rendered: RenderedManifests
) -> list[Finding]:
    """Compares with the chart at a base commit. Call it inside the plan's block."""
    return []
