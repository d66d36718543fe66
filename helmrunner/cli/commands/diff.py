"""`helmrunner diff`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from helmrunner.cli import options, output
from helmrunner.cli.options import files as options_files
from helmrunner.cli.options import preview as options_preview
from helmrunner.cli.options import server as options_server

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.preview.diff import ReleaseDiff


def diff(
    name: options_preview.Name = None,
    files: options_files.Files = None,
    variables: options_files.Variables = None,
    variable_files: options_files.VariableFiles = None,
    revision: options_preview.Revision = "",
    chart: options_preview.LocalChart = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    form: Annotated[
        Literal["json", "yaml", "markdown"] | None,
        typer.Option("--output", "-o", help="Print data, or a comment for a pull request."),
    ] = None,
    server: options_server.Server = None,
    token_file: options_server.TokenFile = None,
    authority: options_server.Authority = None,
    include: options_server.Include = None,
    root: options_server.Root = None,
    source: options_server.Source = "",
    whole: options_server.Whole = None,
    yes: options_server.Yes = False,
) -> None:
    """Show what would change in the cluster. Changes nothing.

    Exits 1 if anything would change, and 2 for an error or for what a project forbids.
    """
    import asyncio

    from helmrunner.cli.output import diff as output_diff
    from helmrunner.operations.preview import run

    asked = options_preview.PreviewOptions(
        name, namespace, files, variables, variable_files, revision, chart
    )
    upload = options_server.ServerOptions(
        server, token_file, authority, include, root, source, whole, yes
    )
    upload.check(kubeconfig=kubeconfig, context=context)
    if server is None:
        diffs = asyncio.run(_compare(asked, kubeconfig, context))
    else:
        diffs = upload.ask("diff", run.parse_diff, asked)
    differs = any(each.differs for each in diffs)
    if form == "markdown":
        print(output_diff.markdown(diffs))
    elif form:
        options.print_data({"differs": differs, "releases": [d.dump() for d in diffs]}, form)
    else:
        output_diff.print_text(diffs)
    for each in diffs:
        for error in each.errors:
            output.error(f"HelmRelease '{each.key}': {error}")
    failed = any(each.errors or each.violations for each in diffs)
    raise typer.Exit(output.EXIT_ERROR if failed else int(differs))


async def _compare(
    asked: options_preview.PreviewOptions, kubeconfig: Path | None, context: str | None
) -> "list[ReleaseDiff]":
    from helmrunner.cli import last_diff
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.preview import run

    config = ClusterConfig.load(kubeconfig, context)
    where, folder = asked.namespace or config.namespace, await options_preview.programs()
    given = await asked.read(where, folder)
    async with KubeClient(config) as kube:
        releases = await options_preview.releases(asked.name, where, given, kube)
        choice = asked.choice(releases)
        async with options_preview.renderer(given, kube, folder=folder) as renderer:
            differ = run.differ(renderer, kube)

            async def one(release: "HelmRelease") -> "ReleaseDiff":
                found = await differ.of(release, await run.find_live(release, kube), choice)
                last_diff.save(release, choice.revision, found)
                return found

            return await run.diff_each(releases, given, one)
