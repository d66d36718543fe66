from dataclasses import replace
from typing import TYPE_CHECKING

from helmrunner.cli.command import command
from helmrunner.cli.options import ClusterOptions, operate, preview
from helmrunner.cli.options.operate import OperationOptions, Selection
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.write.suspend import SuspendResult


@command
async def resume(which: Selection, operation: OperationOptions, cluster: ClusterOptions) -> int:
    """End a suspension, and follow the releases to their outcome."""
    from helmrunner.operations import follow
    from helmrunner.operations.write import suspend

    dry_run = operation.dry_run
    async with operate.connect(cluster) as kube:
        keys = await which.keys(kube)
        results = await suspend.set_suspend_all(kube, keys, suspend=False, dry_run=dry_run)
        if dry_run and any(each.changed for each in results):
            results = await _with_effects(kube, results)
        changed = "would be resumed" if dry_run else "resumed"
        code = operate.report(results, changed=changed, unchanged="is not suspended")
        if dry_run:
            return code
        followed = [r.key for r in results if not r.error and (r.changed or which.names)]
        outcomes = await progress.show(follow.follow(kube, followed, timeout=operation.seconds))
        return code or progress.exit_code(outcomes, wanted=["ready", "held"])


async def _with_effects(
    kube: "KubeClient", results: list["SuspendResult"]
) -> list["SuspendResult"]:
    from helmrunner.operations.effects.steps import Dependencies
    from helmrunner.operations.effects.suspension import of_resume
    from helmrunner.operations.preview.run import differ
    from helmrunner.operations.read import listing
    from helmrunner.preview.render import ChartChoice

    async def explained(result: "SuspendResult") -> "SuspendResult":
        release = await listing.find(kube, result.key)
        diff = await differ(renderer, kube).of(release, release, ChartChoice())
        needs = await Dependencies.of(kube, release)
        return replace(result, effects=tuple(of_resume(release, diff, needs)))

    async with preview.open_renderer(None, kube, folder=await preview.programs()) as renderer:
        return [await explained(each) if each.changed else each for each in results]
