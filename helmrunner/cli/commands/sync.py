"""`helmrunner sync`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options, output
from helmrunner.cli.options import operate
from helmrunner.cli.options import preview as options_preview
from helmrunner.cli.output import progress

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.kube.client import KubeClient


def sync(
    name: completion.ReleaseName,
    revision: Annotated[
        str, typer.Option(help="Another chart version or Git revision, which is then held.")
    ] = "",
    change: Annotated[
        str, typer.Option(metavar="ID", help="Release the change that a diff named, or nothing.")
    ] = "",
    prune: Annotated[bool, typer.Option(help="Delete objects that are no longer wanted.")] = True,
    dry_run: progress.DryRun = False,
    timeout: progress.Timeout = progress.DEFAULT_TIMEOUT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Fetch the source, release what the spec asks for, end a hold, and correct drift."""
    from helmrunner.cli import last_diff
    from helmrunner.operations.write import requests

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operate.find(kube, namespace, name)
        requests.check(release, "sync")
        if dry_run:
            return await _preview(kube, release, revision, prune=prune, change=change)
        shown = last_diff.take(release, revision)
        if shown and not change:
            output.note(f"{release.key}: approving change {shown}, which the last diff showed")
        request = requests.sync(
            release, revision=revision, change=change or shown, keep_removed=not prune
        )
        return await operate.request(kube, release, request, limit)

    operate.run(kubeconfig, context, work)


async def _preview(
    kube: "KubeClient", release: "HelmRelease", revision: str, *, prune: bool, change: str
) -> int:
    from helmrunner.cli import last_diff
    from helmrunner.cli.output import diff as output_diff
    from helmrunner.operations.preview import requests as preview_requests
    from helmrunner.operations.preview import run
    from helmrunner.preview.render import ChartChoice

    async with options_preview.renderer(
        None, kube, folder=await options_preview.programs()
    ) as renderer:
        diff = await run.differ(renderer, kube).of(release, release, ChartChoice(revision=revision))
    last_diff.save(release, revision, diff)
    output_diff.print_text([preview_requests.of_sync(diff, prune=prune)], always_change=True)
    for error in diff.errors:
        output.error(error)
    if change and diff.change and change != diff.change:
        output.warning(f"{diff.key}: what is shown is change {diff.change}, not {change}")
    return output.EXIT_ERROR if diff.errors or diff.violations else 0
