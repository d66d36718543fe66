import asyncio

import typer

from helmrunner.cli import output
from helmrunner.cli.command import command
from helmrunner.cli.options import ClusterOptions
from helmrunner.cli.options.files import FileOptions, note_skipped
from helmrunner.cli.options.operate import OperationOptions
from helmrunner.cli.output import progress


@command
def apply(files: FileOptions, operation: OperationOptions, cluster: ClusterOptions) -> int:
    """Apply releases with their sources and values, and follow each to its outcome."""
    from helmrunner.operations.write.apply import masked, outcomes, plan, write

    given = files.read(cluster.effective_namespace)
    note_skipped(given)

    async def apply_and_follow() -> int:
        async with cluster.connect() as kube:
            changes = await plan(kube, given)
            if operation.dry_run:
                for change in changes:
                    typer.echo(f"{change.kind} {change.key} {change.action} (dry run)")
                return 0
            async for change in write(kube, changes, secrets=given.secrets):
                typer.echo(f"{change.kind} {change.key} {change.action}")
                if change.warning:
                    output.warning(change.warning)
            updates = masked(outcomes(kube, changes, timeout=operation.seconds), given.secrets)
            return progress.exit_code(await progress.show(updates), wanted=progress.APPLIED)

    return asyncio.run(apply_and_follow())
