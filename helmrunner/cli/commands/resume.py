from helmrunner.cli.command import command
from helmrunner.cli.options import ClusterOptions, operate
from helmrunner.cli.options.operate import OperationOptions, Selection
from helmrunner.cli.output import progress


@command
async def resume(which: Selection, operation: OperationOptions, cluster: ClusterOptions) -> int:
    """End a suspension, and follow the releases to their outcome."""
    from helmrunner.operations import follow
    from helmrunner.operations.write import suspend

    dry_run = operation.dry_run
    async with operate.connect(cluster) as kube:
        keys = await which.keys(kube)
        results = await suspend.set_suspend_all(kube, keys, suspend=False, dry_run=dry_run)
        changed = "would be resumed" if dry_run else "resumed"
        code = operate.report(results, changed=changed, unchanged="is not suspended")
        if dry_run:
            return code
        followed = [r.key for r in results if not r.error and (r.changed or which.names)]
        outcomes = await progress.show(follow.follow(kube, followed, timeout=operation.seconds))
        return code or progress.exit_code(outcomes, wanted=["ready", "held"])
