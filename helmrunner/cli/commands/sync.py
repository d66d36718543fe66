from typing import Annotated

from typer import Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import operate, preview


@command
async def sync(
    name: completion.ReleaseName,
    revision: Annotated[
        str, Option(help="Another chart version or Git revision, which is then held.")
    ] = "",
    change: Annotated[
        str, Option(metavar="ID", help="Release the change that a diff named, or nothing.")
    ] = "",
    prune: Annotated[bool, Option(help="Delete objects that are no longer wanted.")] = True,
    *,
    operation: operate.OperationOptions,
    cluster: options.ClusterOptions,
) -> int:
    """Fetch the source, release what the spec asks for, end a hold, and correct drift."""
    from helmrunner.cli import last_diff
    from helmrunner.cli.output.diff import print_text
    from helmrunner.operations.preview.requests import of_sync
    from helmrunner.operations.preview.run import differ
    from helmrunner.operations.write import requests
    from helmrunner.preview.render import ChartChoice

    async with operate.connect(cluster) as kube:
        release = await operate.find(kube, cluster.namespace, name)
        requests.check(release, "sync")
        if not operation.dry_run:
            shown = last_diff.take(release, revision)
            if shown and not change:
                output.note(f"{release.key}: approving change {shown}, which the last diff showed")
            request = requests.sync(
                release, revision=revision, change=change or shown, keep_removed=not prune
            )
            return await operate.request(kube, release, request, operation.seconds)
        async with preview.open_renderer(None, kube, folder=await preview.programs()) as renderer:
            diff = await differ(renderer, kube).of(release, release, ChartChoice(revision=revision))
    last_diff.save(release, revision, diff)
    print_text([of_sync(diff, prune=prune)], always_change=True)
    for error in diff.errors:
        output.error(error)
    if change and diff.change and change != diff.change:
        output.warning(f"{diff.key}: what is shown is change {diff.change}, not {change}")
    return output.EXIT_ERROR if diff.errors or diff.violations else 0
