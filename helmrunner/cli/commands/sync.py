from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate, preview

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.kube.client import KubeClient


@command
async def sync(
    name: completion.ReleaseName,
    revision: Annotated[
        str, typer.Option(help="Another chart version or Git revision, which is then held.")
    ] = "",
    change: Annotated[
        str, typer.Option(metavar="ID", help="Release the change that a diff named, or nothing.")
    ] = "",
    prune: Annotated[bool, typer.Option(help="Delete objects that are no longer wanted.")] = True,
    *,
    operation: operate.OperationOptions,
    cluster: options.ClusterOptions,
) -> int:
    """Fetch the source, release what the spec asks for, end a hold, and correct drift."""
    from helmrunner.cli import last_diff
    from helmrunner.operations.write import requests

    async with operate.connect(cluster) as kube:
        release = await operate.find(kube, cluster.namespace, name)
        requests.check(release, "sync")
        if operation.dry_run:
            return await _dry_run(kube, release, revision, prune=prune, change=change)
        shown = last_diff.take(release, revision)
        if shown and not change:
            output.note(f"{release.key}: approving change {shown}, which the last diff showed")
        request = requests.sync(
            release, revision=revision, change=change or shown, keep_removed=not prune
        )
        return await operate.request(kube, release, request, operation.seconds)


async def _dry_run(
    kube: "KubeClient", release: "HelmRelease", revision: str, *, prune: bool, change: str
) -> int:
    from helmrunner.cli import last_diff
    from helmrunner.cli.output.diff import print_text
    from helmrunner.operations.preview import requests, run
    from helmrunner.preview.render import ChartChoice

    async with preview.open_renderer(None, kube, folder=await preview.programs()) as renderer:
        diff = await run.differ(renderer, kube).of(release, release, ChartChoice(revision=revision))
    last_diff.save(release, revision, diff)
    print_text([requests.of_sync(diff, prune=prune)], always_change=True)
    for error in diff.errors:
        output.error(error)
    if change and diff.change and change != diff.change:
        output.warning(f"{diff.key}: what is shown is change {diff.change}, not {change}")
    return output.EXIT_ERROR if diff.errors or diff.violations else 0
