"""`helmrunner diff`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from helmrunner.cli import input_options, options, output, previewing

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.compare.diff import ReleaseDiff
    from helmrunner.compare.input_files import Input
    from helmrunner.compare.render import Choice, Renderer
    from helmrunner.kube.client import KubeClient
    from helmrunner.release.record import Record

_RELEASES_AT_ONCE = 4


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
) -> None:
    """Show what would change in the cluster. Exits 1 if anything would. Changes nothing."""
    import asyncio

    from helmrunner.cli import diff_output
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig

    config = ClusterConfig.load(kubeconfig, context)
    where = namespace or config.namespace

    async def run() -> "list[ReleaseDiff]":
        folder, given = await previewing.programs(), None
        if files:
            given = await input_options.read(
                files, variables, variable_files, namespace=where, kustomize=folder / "kustomize"
            )
        async with KubeClient(config) as kube:
            releases = await previewing.releases(name, where, given, kube)
            choice = previewing.choice(revision, chart, releases)
            async with previewing.renderer(given, kube, folder=folder) as renderer:
                return await _compare(renderer, kube, releases, given, choice)

    diffs = asyncio.run(run())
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
    raise typer.Exit(output.EXIT_ERROR if any(each.errors for each in diffs) else int(differs))


async def _compare(
    renderer: "Renderer",
    kube: "KubeClient",
    releases: "list[HelmRelease]",
    given: "Input | None",
    choice: "Choice",
) -> "list[ReleaseDiff]":
    import asyncio

    from helmrunner.compare.diff import Differ, ReleaseDiff, together
    from helmrunner.operations import secrecy

    async def stored_secrets(release: "HelmRelease", records: "Sequence[Record]") -> frozenset[str]:
        return (await secrecy.of(kube, release, records)).strings

    differ, turns = Differ(renderer, stored_secrets), asyncio.Semaphore(_RELEASES_AT_ONCE)

    async def one(release: "HelmRelease") -> ReleaseDiff:
        if given and (problems := given.problems_of(release, credentials=False)):
            return ReleaseDiff(release.key, errors=tuple(problems))
        async with turns:
            return await differ.of(release, await previewing.in_cluster(release, kube), choice)

    return together(await asyncio.gather(*map(one, releases)), releases)
