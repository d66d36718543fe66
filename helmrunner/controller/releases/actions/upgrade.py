"""Upgrades the release, and reports the result in the Released condition."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases.actions.common import ActionContext, Result, run_helm
from helmrunner.controller.releases.actions.release import conclude_release
from helmrunner.helm.chart import Chart
from helmrunner.release.state import Desired


async def upgrade(
    context: ActionContext, release: HelmRelease, chart: Chart, desired: Desired, *, excusable: bool
) -> Result:
    run = await run_helm(
        context,
        release,
        "upgrade",
        lambda: context.helm.upgrade(chart, context.values),
        recorded_as="upgrade",
        oci_digest=desired.oci_digest,
        excusable=excusable,
    )
    return conclude_release(context, run, "upgrade", desired)
