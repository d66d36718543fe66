"""`helmrunner diff`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from helmrunner.cli import input_options, options, output, previewing, server_preview

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.compare.diff import ReleaseDiff


def diff(
    name: previewing.Name = None,
    files: input_options.Files = None,
    variables: input_options.Variables = None,
    variable_files: input_options.VariableFiles = None,
    revision: previewing.Revision = "",
    chart: previewing.LocalChart = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    form: Annotated[
        Literal["json", "yaml", "markdown"] | None,
        typer.Option("--output", "-o", help="Print data, or a comment for a pull request."),
    ] = None,
    server: server_preview.Server = None,
    token_file: server_preview.TokenFile = None,
    authority: server_preview.Authority = None,
    include: server_preview.Include = None,
    root: server_preview.Root = None,
    source: server_preview.Source = "",
    whole: server_preview.Whole = None,
    yes: server_preview.Yes = False,
) -> None:
    """Show what would change in the cluster. Changes nothing.

    Exits 1 if anything would change, and 2 for an error or for what a project forbids.
    """
    import asyncio

    from helmrunner.cli import diff_output
    from helmrunner.operations import preview

    asked = previewing.Asked(name, namespace, files, variables, variable_files, revision, chart)
    upload = server_preview.Upload(server, token_file, authority, include, root, source, whole, yes)
    upload.check(kubeconfig=kubeconfig, context=context)
    if server is None:
        diffs = asyncio.run(_compare(asked, kubeconfig, context))
    else:
        diffs = upload.ask("diff", preview.parse_diff, asked)
    differs = any(each.differs for each in diffs)
    if form == "markdown":
        print(diff_output.markdown(diffs))
    elif form:
        options.print_data({"differs": differs, "releases": [d.dump() for d in diffs]}, form)
    else:
        diff_output.print_text(diffs)
    for each in diffs:
        for error in each.errors:
            output.error(f"HelmRelease '{each.key}': {error}")
    failed = any(each.errors or each.violations for each in diffs)
    raise typer.Exit(output.EXIT_ERROR if failed else int(differs))


async def _compare(
    asked: previewing.Asked, kubeconfig: Path | None, context: str | None
) -> "list[ReleaseDiff]":
    from helmrunner.cli import reviews
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations import preview

    config = ClusterConfig.load(kubeconfig, context)
    where, folder = asked.namespace or config.namespace, await previewing.programs()
    given = await asked.read(where, folder)
    async with KubeClient(config) as kube:
        releases = await previewing.releases(asked.name, where, given, kube)
        choice = asked.choice(releases)
        async with previewing.renderer(given, kube, folder=folder) as renderer:
            differ = preview.differ(renderer, kube)

            async def one(release: "HelmRelease") -> "ReleaseDiff":
                found = await differ.of(release, await preview.in_cluster(release, kube), choice)
                reviews.keep(release, choice.revision, found)
                return found

            return await preview.diff_each(releases, given, one)
