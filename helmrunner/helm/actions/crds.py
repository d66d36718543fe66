"""The CRD steps of an install or an upgrade. The policy itself is in `helm/crds/policy.py`."""

import contextlib
from collections.abc import AsyncIterator

from helmrunner.api.actions import CRDPolicy
from helmrunner.concurrency.tasks import background
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.crds import find as chart_crds
from helmrunner.helm.crds import policy as crd_policy
from helmrunner.helm.errors import ActionAborted
from helmrunner.helm.outcome import Notice
from helmrunner.kube import errors


async def find(run: ActionRun, chart: Chart, policy: CRDPolicy) -> None:
    """Sets `run.crds`. An invalid CRD file fails the action only if it would be applied."""
    try:
        found = await chart_crds.find(run.programs.helm, chart, run.values)
    except chart_crds.InvalidCRDFile as error:
        if policy != "Skip":
            raise
        run.notices.append(Notice("CRDsSkipped", str(error)))
        return
    run.crds = found.definitions
    if found.strays and policy != "Skip":
        message = f"only CRDs are applied from crds/; skipped {', '.join(found.strays)}"
        run.notices.append(Notice("NotACRD", message))


async def apply(run: ActionRun, policy: CRDPolicy, *, server_side: bool, wait: bool) -> None:
    cluster, labels = run.cluster, run.helm_release.origin_labels
    with run.endpoint.channel.api_wait.running():
        await crd_policy.apply(
            cluster,
            run.crds,
            policy,
            labels=labels,
            server_side=server_side,
            wait=wait,
            log=run.log,
        )


@contextlib.asynccontextmanager
async def finding(
    run: ActionRun, chart: Chart, policy: CRDPolicy, *, warn: bool
) -> AsyncIterator[None]:
    """Finds the CRDs before the block, or during it if they are skipped and only compared."""
    if policy != "Skip" or not (chart.has_crds or chart.crds_ahead):
        await find(run, chart, policy)
        yield
        return
    async with background(_compare_skipped(run, chart, warn=warn)) as comparing:
        try:
            yield
        except ActionAborted:
            await comparing  # A missing CRD may be the cause.
            raise
        await comparing


async def _compare_skipped(run: ActionRun, chart: Chart, *, warn: bool) -> None:
    try:
        await find(run, chart, "Skip")
        if warn and (stale := await crd_policy.stale(run.cluster.kube, run.crds)):
            message = (
                f"spec.upgrade.crds is not set, so these CRDs were left as they are: "
                f"{', '.join(stale)}. Set it to CreateReplace to apply them, or to Skip"
            )
            run.notices.append(Notice("CRDsSkipped", message))
    except (ActionAborted, ChartError, errors.KubeError) as error:
        message = f"the chart's CRDs were left as they are, and could not be checked: {error}"
        run.notices.append(Notice("CRDsSkipped", message))
