"""`helmrunner rollback`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options, output
from helmrunner.cli.options import operate
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.kube.client import KubeClient


def rollback(
    name: completion.ReleaseName,
    revision: Annotated[
        int | None,
        typer.Argument(min=1, help="A revision of `history`. Default: the last good one before."),
    ] = None,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Go back to an earlier revision, and hold it until a change or a sync."""
    from helmrunner.cli.output import diff as output_diff
    from helmrunner.operations.preview import requests as preview_requests
    from helmrunner.operations.read import release_view
    from helmrunner.operations.write import requests
    from helmrunner.operations.write import rollback_target as revisions

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operate.find(kube, namespace, name)
        requests.check(release, "rollback")
        async with release_view.open_view(kube, release.key) as opened:
            choice = revisions.choose(opened, revision)
            diff = await preview_requests.of_rollback(opened, choice.version) if dry_run else None
        for warning in choice.warnings:
            output.warning(warning)
        if diff is None:
            return await operate.request(kube, release, requests.rollback(choice.version), limit)
        output.note(f"{release.key} would be rolled back to revision {choice.version} and held")
        output_diff.print_text([diff])
        return output.EXIT_ERROR if diff.violations else 0

    operate.run(kubeconfig, context, work)
