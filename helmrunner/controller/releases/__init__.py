"""The HelmRelease reconciler."""

from helmrunner.controller.context import Context
from helmrunner.controller.releases.reconciler import ReleaseReconciler
from helmrunner.helm.runner import HelmRunner
from helmrunner.sources.artifacts import Artifacts


async def setup(context: Context, artifacts: Artifacts) -> None:
    settings = context.settings
    runner = HelmRunner(
        settings.tools,
        concurrent=settings.concurrent,
        default_upgrade_crds=settings.default_upgrade_crds,
    )
    await context.exit_stack.enter_async_context(runner)
    ReleaseReconciler(context, runner, artifacts)
