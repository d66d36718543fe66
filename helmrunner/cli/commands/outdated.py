import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.options.files import ClusterName, FileOptions
from helmrunner.cli.output import data

if TYPE_CHECKING:
    from helmrunner.api.helmrelease import HelmRelease
    from helmrunner.operations.read.outdated import Row

Form = Annotated[
    Literal["json", "yaml", "markdown"] | None,
    Option("--output", "-o", help="Print data or Markdown instead of a table."),
]


@command
def outdated(
    names: completion.ReleaseNames = None,
    all_namespaces: options.AllNamespaces = False,
    selector: Annotated[
        str, Option("--selector", "-l", help="Only those with these labels, such as a=b.")
    ] = "",
    form: Form = None,
    *,
    files: FileOptions,
    cluster_name: ClusterName = "",
    cluster: options.ClusterOptions,
) -> int:
    """List the newer versions of each release's chart.

    It exits with 2 if a source could not be asked, after listing the other releases.
    """
    from helmrunner.cli.output import outdated as printing

    names, problems = names or [], list[str]()
    if files.files:
        if cluster.kubeconfig or cluster.context:
            raise output.CommandError(
                "-f uses no cluster, so it takes no --kubeconfig or --context"
            )
        scope = "" if all_namespaces else cluster.namespace or ""
        reading = _of_files(
            files, cluster.namespace or "default", scope, selector, names, cluster_name
        )
        rows, problems = asyncio.run(reading)
        where = f"in the files{f' for namespace {scope!r}' * bool(scope)}"
    elif cluster_name or files.variables or files.variable_files:
        raise output.CommandError("--cluster, --var and --vars-from need -f")
    else:
        scope = "" if all_namespaces else cluster.effective_namespace
        rows = asyncio.run(_of_cluster(cluster, scope, selector, names))
        where = f"in namespace '{scope}'" if scope else "in any namespace"
    missing = sorted({*names} - {each.name for each in rows})
    problems += [f"there is no HelmRelease '{name}' {where}" for name in missing]
    with inspect.exit_on_broken_pipe():
        if form == "markdown":
            print(printing.markdown(rows, problems, selected=bool(files.files)))
        elif form:
            data.print_data({"releases": [each.dump() for each in rows], "errors": problems}, form)
        elif rows:
            printing.print_table(rows, namespaces=not scope, selected=bool(files.files))
        elif not problems:
            output.note(f"No {'matching ' * bool(selector)}HelmReleases {where}.")
    failures = [*problems, *printing.failures(rows)]
    for failure in failures:
        output.error(failure)
    return output.EXIT_ERROR if failures else 0


async def _of_cluster(
    cluster: options.ClusterOptions, scope: str, selector: str, names: Sequence[str]
) -> "list[Row]":
    from helmrunner.operations.read import listing, outdated
    from helmrunner.tools import pinned

    async with cluster.connect() as kube:
        found = await listing.objects(kube, scope, selector)
        found = [each for each in found if not names or each["metadata"]["name"] in names]
        return await outdated.of_cluster(kube, found, pinned.cache_directory() / "previews")


async def _of_files(
    files: FileOptions, default: str, scope: str, selector: str, names: Sequence[str], only: str
) -> "tuple[list[Row], list[str]]":
    """The rows, and what could not be followed."""
    from helmrunner.api.selectors import Selector
    from helmrunner.operations.read import outdated
    from helmrunner.tools import pinned

    try:
        labels = Selector(selector)
    except ValueError as error:
        raise output.CommandError(f"--selector: {error}") from None

    def is_wanted(release: "HelmRelease") -> bool:
        own = release.metadata
        is_named = not names or own.name in names
        return is_named and scope in ("", own.namespace) and labels.matches(own.labels)

    async with files.open(default) as repository:
        clusters = await repository.clusters(only=only)
        inspect.warn(each.about(warning) for each in clusters for warning in each.warnings)
        rows = await outdated.of_files(clusters, is_wanted, pinned.cache_directory() / "previews")
    return rows, [problem for each in clusters for problem in outdated.unread(each)]
