"""`helmrunner apply`"""

from typing import TYPE_CHECKING

import typer

from helmrunner.cli import options, output
from helmrunner.cli.options import files as options_files
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.files.read import InputFiles
    from helmrunner.kube.config import ClusterConfig


def apply(
    files: options_files.Files = None,
    variables: options_files.Variables = None,
    variable_files: options_files.VariableFiles = None,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Apply releases with their sources and values, and follow each to its outcome."""
    import asyncio

    from helmrunner.kube.config import ClusterConfig
    from helmrunner.tools import pinned

    seconds = progress.seconds(timeout)
    config = ClusterConfig.load(kubeconfig, context)
    reading = options_files.read(
        files,
        variables,
        variable_files,
        namespace=namespace or config.namespace,
        kustomize=pinned.ensure(["kustomize"]) / "kustomize",
    )
    given = asyncio.run(reading)
    options_files.note_skipped(given)
    raise typer.Exit(asyncio.run(_apply(config, given, dry_run=dry_run, timeout=seconds)))


async def _apply(
    config: "ClusterConfig", given: "InputFiles", *, dry_run: bool, timeout: float | None
) -> int:
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.write import apply as operation

    async with KubeClient(config) as kube:
        changes = await operation.plan(kube, given)
        if dry_run:
            for change in changes:
                typer.echo(f"{change.kind} {change.key} {change.action} (dry run)")
            return 0
        async for change in operation.write(kube, changes, secrets=given.secrets):
            typer.echo(f"{change.kind} {change.key} {change.action}")
            if change.warning:
                output.warning(change.warning)
        updates = operation.outcomes(kube, changes, timeout=timeout)
        outcomes = await progress.show(operation.masked(updates, given.secrets))
    return progress.exit_code(outcomes, wanted=("ready", "held", "suspended"))
