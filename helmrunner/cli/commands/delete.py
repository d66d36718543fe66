"""`helmrunner delete`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options
from helmrunner.cli.options import operate
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def delete(
    name: completion.ReleaseName,
    cascade: Annotated[
        bool, typer.Option(help="Uninstall the Helm release. With false it is left running.")
    ] = True,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Delete a HelmRelease, and wait until it is gone."""
    from helmrunner.operations.write import delete as write_delete

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operate.find(kube, namespace, name)
        if dry_run:
            print("This would:", *write_delete.plan(release, cascade=cascade), sep="\n  ")
            return 0
        updates = write_delete.delete(kube, release, cascade=cascade, timeout=limit)
        return progress.exit_code(await progress.show(updates), wanted=["gone"])

    operate.run(kubeconfig, context, work)
