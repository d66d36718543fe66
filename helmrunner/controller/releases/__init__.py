"""The HelmRelease reconciler."""

from helmrunner.controller.context import Context
from helmrunner.controller.releases.assessor import Assessor
from helmrunner.controller.releases.reconciler import ReleaseReconciler
from helmrunner.helm.access import AccessPolicy, Clusters
from helmrunner.helm.runner import HelmRunner
from helmrunner.sources.artifacts import Artifacts


async def setup(context: Context, artifacts: Artifacts) -> None:
    settings, gates = context.settings, context.settings.feature_gates
    policy = AccessPolicy(
        default_service_account=settings.default_service_account,
        default_kubeconfig_service_account=settings.default_kubeconfig_service_account,
        insecure_kubeconfig_exec=settings.insecure_kubeconfig_exec,
        insecure_kubeconfig_tls=settings.insecure_kubeconfig_tls,
        object_level_workload_identity=gates.object_level_workload_identity,
    )
    runner = HelmRunner(
        settings.tools,
        concurrent=settings.concurrent,
        concurrent_waiting=settings.concurrent_waiting,
        default_upgrade_crds=settings.default_upgrade_crds,
        allow_dns_lookups=gates.allow_dns_lookups,
    )
    clusters = await context.exit_stack.enter_async_context(Clusters(context.kube, policy))
    await context.exit_stack.enter_async_context(runner)
    ReleaseReconciler(context, runner, clusters, artifacts)
    Assessor(context, clusters)
