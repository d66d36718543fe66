"""A pass over a HelmRelease that is neither suspended nor being deleted."""

import logging

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.releases import removal
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.convergence import Convergence, Inputs
from helmrunner.controller.releases.progress import Progress
from helmrunner.controller.releases.services import Services
from helmrunner.controller.workers import Next
from helmrunner.release import cel, health, history, record, target, transitions
from helmrunner.release.state import Desired
from helmrunner.release.target import Target

_log = logging.getLogger(__name__)


async def run(progress: Progress, services: Services) -> Next:
    _check_spec(progress.release, no_cross_namespace=services.settings.no_cross_namespace_refs)
    try:
        inputs = await _gather(progress, services)
    except Blocked:
        await _guard_what_runs(progress, services)
        raise
    async with services.clusters.of(progress.release) as cluster:
        if change := target.change_of(progress.release, inputs.chart.name):
            _log.info("the %s has changed, so the current release is uninstalled", change)
            if not await removal.remove(progress, services, cluster, inputs.values):
                return Next.backoff()
        release = progress.release
        last_forced = release.status.last_handled_force_at
        forced = transitions.is_requested(release, meta.FORCE_AT, last_forced)
        progress.release = transitions.attempting(release, inputs.desired)
        async with services.runner.hold(cluster, release) as helm:
            return await Convergence(progress, services, helm, inputs).run(forced=forced)


def _check_spec(release: HelmRelease, *, no_cross_namespace: bool) -> None:
    spec = release.spec
    try:
        health.HealthChecks.compile(spec.health_check_exprs)
    except cel.InvalidExpression as error:
        raise Blocked("InvalidCELExpression", str(error), until="change") from None
    reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
    if reference is None:
        message = "either spec.chart or spec.chartRef must be set"
        raise Blocked("ArtifactFailed", message, until="change")
    if no_cross_namespace and reference.namespace not in ("", release.metadata.namespace):
        message = (
            f"can't access '{reference.kind}/{reference.namespace}/{reference.name}', "
            "cross-namespace references have been blocked"
        )
        raise Blocked("AccessDenied", message, until="change")


async def _gather(progress: Progress, services: Services) -> Inputs:
    await services.templates.sync(progress)
    await services.ordering.check(progress.release)
    chart = await services.charts.resolve(progress.release)
    values, digest = await services.values.load(progress.release)
    desired = Desired(chart.name, chart.version, digest, chart.app_version, chart.oci_digest)
    return Inputs(chart, values, desired)


async def _guard_what_runs(progress: Progress, services: Services) -> None:
    """A source that is down must not switch drift correction off."""
    release = progress.release
    latest, current = history.latest(release.status.history), Target.current(release)
    watched = release.spec.drift_detection.mode in ("enabled", "warn")
    if not watched or latest is None or latest.status != record.DEPLOYED:
        return services.drift.forget(release.key)
    async with (
        services.clusters.of(release) as cluster,
        services.runner.hold(cluster, release, current) as helm,
    ):
        seen = await services.observer.observe(release, helm.storage)
        if seen and history.matches(latest, seen.snapshot):
            await services.drift.check(progress, cluster, helm.storage, seen.snapshot)
    return None
