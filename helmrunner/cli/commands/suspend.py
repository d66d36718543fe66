from helmrunner.cli.command import command
from helmrunner.cli.options import ClusterOptions, operate
from helmrunner.cli.options.operate import DryRun, Selection


@command
async def suspend(which: Selection, dry_run: DryRun = False, *, cluster: ClusterOptions) -> int:
    """Make the controller leave releases alone."""
    from helmrunner.operations.write.suspend import set_suspend_all

    async with operate.connect(cluster) as kube:
        results = await set_suspend_all(kube, await which.keys(kube), suspend=True, dry_run=dry_run)
    changed = "would be suspended" if dry_run else "suspended"
    return operate.report(results, changed=changed, unchanged="is already suspended")
