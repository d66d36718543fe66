"""Installs the chart, and reports the result in the Released condition."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext, Result, run_helm
from helmrunner.controller.releases.actions.release import conclude_release
from helmrunner.helm.chart import Chart
from helmrunner.release import transitions
from helmrunner.release.state import Desired


async def install(
    context: ActionContext, release: HelmRelease, chart: Chart, desired: Desired, *, excusable: bool
) -> Result:
    """An install starts a new history, because no earlier revision can be rolled back to."""
    run = await run_helm(
        context,
        transitions.changed(release, history=[]),
        "install",
        lambda: context.helm.install(chart, context.values),
        recorded_as="install",
        oci_digest=desired.oci_digest,
        excusable=excusable,
    )
    return conclude_release(context, run, "install", desired)
