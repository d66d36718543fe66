"""`helmrunner sync`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, operating, options, output, previewing, progress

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
    from helmrunner.cli import reviews
    from helmrunner.operations import requests

    limit = progress.seconds(timeout)

    async def work(kube: "KubeClient") -> int:
        release = await operating.find(kube, namespace, name)
        requests.check(release, "sync")
        if dry_run:
            return await _preview(kube, release, revision, prune=prune, change=change)
        shown = reviews.take(release, revision)
        if shown and not change:
            output.note(f"{release.key}: approving change {shown}, which the last diff showed")
        request = requests.sync(
            release, revision=revision, change=change or shown, keep_removed=not prune
        )
        return await operating.request(kube, release, request, limit)

    operating.run(kubeconfig, context, work)


async def _preview(
    kube: "KubeClient", release: "HelmRelease", revision: str, *, prune: bool, change: str
) -> int:
    from helmrunner.cli import diff_output, reviews
    from helmrunner.compare.render import Choice
    from helmrunner.operations import dry_runs, preview

    async with previewing.renderer(None, kube, folder=await previewing.programs()) as renderer:
        diff = await preview.differ(renderer, kube).of(release, release, Choice(revision=revision))
    reviews.keep(release, revision, diff)
    diff_output.print_text([dry_runs.of_sync(diff, prune=prune)], always_change=True)
    for error in diff.errors:
        output.error(error)
    if change and diff.change and change != diff.change:
        output.warning(f"{diff.key}: what is shown is change {diff.change}, not {change}")
    return output.EXIT_ERROR if diff.errors or diff.violations else 0
