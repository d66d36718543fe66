"""Installs the chart, and reports the result in the Released condition."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext, Result
from helmrunner.controller.releases.actions.release import run_release
from helmrunner.helm.chart import Chart
from helmrunner.release import transitions
from helmrunner.release.state import Desired


async def install(
    context: ActionContext, release: HelmRelease, chart: Chart, desired: Desired
) -> Result:
    """An install starts a new history, because no earlier revision can be rolled back to."""
    release = transitions.changed(release, history=[])
    return await run_release(
        context, release, "install", desired, lambda: context.helm.install(chart, context.values)
    )
