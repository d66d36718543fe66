"""The HelmRelease reconciler."""

import functools
import logging

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import instruments
from helmrunner.controller.releases.health.monitor import HealthMonitor
from helmrunner.controller.releases.reconciler import ReleaseReconciler
from helmrunner.controller.releases.rollout import unlabelled
from helmrunner.controller.releases.rollout.leader import RunRecorder
from helmrunner.helm.actions import concurrency
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.runner import HelmRunner
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.schemas import AllowedSchemas


async def setup(context: Context, artifacts: Artifacts) -> None:
    settings, gates = context.settings, context.settings.feature_gates
    runner = HelmRunner(
        settings.tools,
        on_action_end=_note_times,
        concurrent=settings.concurrent,
        concurrent_waiting=settings.concurrent_waiting,
        default_upgrade_crds=settings.default_upgrade_crds,
        allow_dns_lookups=gates.allow_dns_lookups,
        schema_urls=AllowedSchemas(settings.allow_schema_urls),
    )
    policy = settings.access_policy
    clusters = await context.exit_stack.enter_async_context(
        Clusters(context.kube, policy, policy.identities(context.kube))
    )
    await context.exit_stack.enter_async_context(runner)
    if runner.warning:
        logging.getLogger(__name__).warning("%s", runner.warning)
    reconciler = ReleaseReconciler(context, runner, clusters, artifacts)
    services = reconciler.services
    services.charts.subscribe()
    services.dependencies.subscribe()
    services.values.watch.subscribe()
    services.members.subscribe()
    context.store(HelmRelease).subscribe(context.release_gauges.changed)
    recorder = RunRecorder(
        context, services.members, functools.partial(unlabelled.content_of, services)
    )
    HealthMonitor(context, clusters, services.values, recorder).subscribe()


def _note_times(times: concurrency.Times) -> None:
    instruments.phase_took("slot", times.queued)
    instruments.phase_took("helm", times.working)
    instruments.phase_took("wait", times.waiting)
