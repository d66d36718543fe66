import asyncio
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from helmrunner.cli import output
from helmrunner.cli.command import command
from helmrunner.cli.options import ClusterOptions
from helmrunner.cli.options.preview import PreviewOptions, open_renderer, programs, select_releases
from helmrunner.cli.options.server import ServerOptions
from helmrunner.cli.output import data

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.preview.diff import ReleaseDiff


@command
def diff(
    *,
    preview: PreviewOptions,
    cluster: ClusterOptions,
    form: Annotated[
        Literal["json", "yaml", "markdown"] | None,
        Option("--output", "-o", help="Print data, or a comment for a pull request."),
    ] = None,
    remote: ServerOptions,
) -> int:
    """Show what would change in the cluster. Changes nothing.

    Exits 1 if anything would change, and 2 for an error or for what a project forbids.
    """
    from helmrunner.cli.output.diff import markdown, print_text
    from helmrunner.operations.preview import run

    remote.check(kubeconfig=cluster.kubeconfig, context=cluster.context)
    if remote.server is None:
        diffs = asyncio.run(_diff_locally(preview, cluster))
    else:
        diffs = remote.ask("diff", run.parse_diff, preview)
    differs = any(each.differs for each in diffs)
    if form == "markdown":
        print(markdown(diffs))
    elif form:
        data.print_data({"differs": differs, "releases": [d.dump() for d in diffs]}, form)
    else:
        print_text(diffs)
    for each in diffs:
        for error in each.errors:
            output.error(f"HelmRelease '{each.key}': {error}")
    failed = any(each.errors or each.violations for each in diffs)
    return output.EXIT_ERROR if failed else int(differs)


async def _diff_locally(preview: PreviewOptions, cluster: ClusterOptions) -> "list[ReleaseDiff]":
    from helmrunner.cli import last_diff
    from helmrunner.operations.preview import run

    async with cluster.connect() as kube:
        namespace, folder = cluster.effective_namespace, await programs()
        given = await preview.read(namespace, folder)
        releases = await select_releases(preview.name, namespace, given, kube)
        choice = preview.choice(releases)
        async with open_renderer(given, kube, folder=folder) as renderer:
            differ = run.differ(renderer, kube)

            async def diff_one(release: "HelmRelease") -> "ReleaseDiff":
                found = await differ.of(release, await run.find_live(release, kube), choice)
                last_diff.save(release, choice.revision, found)
                return found

            return await run.diff_each(releases, given, diff_one)
