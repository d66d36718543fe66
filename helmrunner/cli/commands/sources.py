import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from helmrunner.cli import options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect, operate
from helmrunner.cli.output import data, tables

if TYPE_CHECKING:
    from helmrunner.api.resources import ObjectRef
    from helmrunner.kube.client import KubeClient
    from helmrunner.operations.read.sources.rows import Row
    from helmrunner.operations.write.fetch_source import FetchResult

_FETCHES_AT_ONCE = 8
_WITH_KIND = re.compile(r"([a-z]+)/(?:([a-z0-9-]+)/)?([a-z0-9][a-z0-9.-]*)")


@command
async def sources(
    names: Annotated[
        list[str] | None,
        Argument(help="As NAME, KIND/NAME or KIND/NAMESPACE/NAME.", show_default="all"),
    ] = None,
    all_namespaces: options.AllNamespaces = False,
    failing: Annotated[
        bool, Option("--failing", help="Only those that fail, or that have a chart that does.")
    ] = False,
    fetch: Annotated[
        bool, Option("--fetch", help="Fetch the named or failing sources now, and wait.")
    ] = False,
    timeout: Annotated[
        str,
        Option(
            help="How long --fetch waits; 0 for no limit.",
            show_default="the source's timeout and 30s",
        ),
    ] = "",
    form: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> int:
    """List a namespace's sources and those that its releases use, or fetch them now.

    It exits with 1 if --failing finds one or a fetch fails, and with 2 if it cannot tell.
    """
    from helmrunner.cli.output import sources as printing
    from helmrunner.operations.read.sources import cluster as reading

    if fetch and not (names or failing):
        raise output.CommandError("--fetch needs the names of sources, or --failing")
    if timeout and not fetch:
        raise output.CommandError("--timeout needs --fetch")
    seconds = (operate.parse_timeout(timeout) or float("inf")) if timeout else None
    scope = "" if all_namespaces else cluster.effective_namespace
    where = f"in namespace '{scope}'" if scope else "in any namespace"
    async with operate.connect(cluster) if fetch else cluster.connect() as kube:
        home = cluster.effective_namespace
        found = await reading.overview(kube, scope, home=home, also=_refs_in(names or (), home))
        inspect.warn(found.notes)
        shown, problems = found.rows, list[str]()
        if names:
            shown, problems = _named(found.rows, names, where, only_one=fetch)
        is_certain = all(e.state != "Unknown" for e in shown) if names else found.is_complete
        shown = [each for each in shown if each.needs_attention or not failing]
        if fetch and problems:
            raise output.CommandError(problems[0])
        if failing and not shown and not is_certain:
            problems.append("no source that you may see fails, but you may not see all")
        elif not (shown or problems or is_certain):
            problems.append(f"you may see no source {where}")
        elif not (shown or problems or form):
            output.note(f"No {'failing ' * failing}sources {where}.")
        if fetch and not problems:
            return await _fetch(kube, shown, seconds, form)
    with inspect.exit_on_broken_pipe():
        if form:
            data.print_data({"sources": data.of(shown), "notes": found.notes}, form)
        else:
            printing.print_table(shown, scope, every_release=bool(names))
    for problem in problems:
        output.error(problem)
    return output.EXIT_ERROR if problems else int(failing and bool(shown))


def _refs_in(names: Sequence[str], namespace: str) -> list["ObjectRef"]:
    """The sources that can be read without a list, since their names have a kind."""
    from helmrunner.api.resources import Key, ObjectRef
    from helmrunner.api.sources import SOURCE_KINDS

    kinds = {kind.lower(): kind for kind in SOURCE_KINDS}
    parsed = filter(None, (_WITH_KIND.fullmatch(name.lower()) for name in names))
    return [ObjectRef(kinds[m[1]], Key(m[2] or namespace, m[3])) for m in parsed if m[1] in kinds]


def _named(
    rows: Sequence["Row"], names: Sequence[str], where: str, *, only_one: bool
) -> tuple[list["Row"], list[str]]:
    """The rows with these names, and what is wrong with the names."""
    from helmrunner.operations.read.sources.usage import format_ref

    chosen, problems = set(), []
    for name in names:
        found = [
            each.ref
            for each in rows
            if name.lower()
            in (each.name, f"{each.kind.lower()}/{each.name}", format_ref(each.ref).lower())
        ]
        chosen.update(found)
        if not found:
            problems.append(f"found no source '{tables.printable(name)}' {where}")
        elif only_one and len(found) > 1:
            problems.append(f"'{name}' could be {' or '.join(map(format_ref, found))}")
    return [each for each in rows if each.ref in chosen], problems


async def _fetch(
    kube: "KubeClient", rows: Sequence["Row"], seconds: float | None, form: data.Format | None
) -> int:
    from helmrunner.cli.output import sources as printing
    from helmrunner.errors import ExpectedError
    from helmrunner.operations.write import fetch_source

    limit, results, errors = asyncio.Semaphore(_FETCHES_AT_ONCE), list["FetchResult"](), []

    async def fetch_one(row: "Row") -> None:
        try:
            async with limit:
                results.append(result := await fetch_source.fetch(kube, row.ref, seconds=seconds))
        except ExpectedError as error:
            errors.append(str(error))
            output.error(tables.printable(str(error)))
            return
        inspect.warn(result.warnings)
        if not form:
            printing.print_fetch(result)

    await asyncio.gather(*map(fetch_one, rows))
    if form:
        results.sort(key=lambda each: (each.namespace, each.name, each.kind))
        data.print_data({"fetches": data.of(results), "errors": errors}, form)
    return output.EXIT_ERROR if errors else int(not all(each.succeeded for each in results))
