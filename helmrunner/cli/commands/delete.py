from typing import Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import operate
from helmrunner.cli.output import effects, progress


@command
async def delete(
    name: completion.ReleaseName,
    cascade: Annotated[
        bool, Option(help="Uninstall the Helm release. With false it is left running.")
    ] = True,
    *,
    operation: operate.OperationOptions,
    cluster: options.ClusterOptions,
) -> int:
    """Delete a HelmRelease, and wait until it is gone."""
    from helmrunner.operations.effects import deletion
    from helmrunner.operations.write import delete

    async with operate.connect(cluster) as kube:
        release = await operate.find(kube, cluster.namespace, name)
        found = await deletion.for_user(kube, release, cascade=cascade)
        if operation.dry_run:
            print(f"{release.key} would be deleted", flush=True)
            effects.show(found)
            return 0
        effects.show(found, err=True)
        updates = delete.delete(kube, release, cascade=cascade, timeout=operation.seconds)
        return progress.exit_code(await progress.show(updates), wanted=["gone"])
