"""Upgrades the release, and reports the result in the Released condition."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.controller.releases.actions.release import run_release
from helmrunner.helm.chart import Chart
from helmrunner.release.state import Desired


async def upgrade(
    context: ActionContext, release: HelmRelease, chart: Chart, desired: Desired
) -> Result:
    return await run_release(
        context, release, "upgrade", desired, lambda: context.helm.upgrade(chart, context.values)
    )
