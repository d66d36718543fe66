import asyncio
from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import CommandError, data, note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.listing import Summary

_HEADINGS = ("NAME", "STATUS", "SYNC", "HEALTH", "CHART", "REV", "DEPLOYED", "MESSAGE")


@command
def get(
    names: completion.ReleaseNames = None,
    all_namespaces: options.AllNamespaces = False,
    selector: Annotated[
        str, Option("--selector", "-l", help="Only those with these labels, such as a=b.")
    ] = "",
    status: Annotated[
        list[str] | None,
        Option(help="Only those in one of these states, such as failed,degraded or not-ready."),
    ] = None,
    watch: inspect.Watch = False,
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> None:
    """List HelmReleases."""
    from helmrunner.api.resources import HELM_RELEASE, Object
    from helmrunner.kube import quick_list
    from helmrunner.operations.read import listing

    filters = listing.read_filters(status or ())
    scope = "" if all_namespaces else cluster.effective_namespace
    where = f"in namespace '{scope}'" if scope else "in any namespace"
    table = tables.Table(*["NAMESPACE"] * all_namespaces, *_HEADINGS, brief=True)

    def matches(summary: "Summary") -> bool:
        return summary.matches(filters) and (not names or summary.name in names)

    async def ask_client() -> list[Object]:
        async with cluster.connect() as kube:
            return await listing.objects(kube, scope, selector)

    def print_list() -> None:
        objects = quick_list.attempt(cluster.config, HELM_RELEASE, scope, labels=selector)
        found = listing.summaries_of(asyncio.run(ask_client()) if objects is None else objects)
        shown = list(filter(matches, found))
        missing = sorted({*(names or ())} - {each.name for each in found})
        if output:
            data.print_data(data.of(shown), output)
        elif shown:
            table.print(_row(each, all_namespaces) for each in shown)
        elif not missing:
            note(f"No {'matching ' if selector or filters else ''}HelmReleases {where}.")
        if missing:
            raise CommandError(f"there is no HelmRelease '{missing[0]}' {where}")

    async def print_changes() -> None:
        matching: set[tuple[str, str]] = set()
        async with cluster.connect() as kube:
            async for changed in listing.changes(kube, scope, labels=selector):
                # A release that stops matching is printed once more, to make its last line current.
                shown = [e for e in changed if matches(e) or (e.namespace, e.name) in matching]
                matching -= {(each.namespace, each.name) for each in shown}
                matching |= {(each.namespace, each.name) for each in shown if matches(each)}
                if output:
                    data.print_each(shown, output)
                else:
                    table.print(_row(each, all_namespaces) for each in shown)

    with inspect.exit_on_broken_pipe():
        if watch:
            asyncio.run(print_changes())
        else:
            print_list()


def _row(summary: "Summary", with_namespace: bool) -> list[tables.Cell | str]:
    return [
        *[summary.namespace] * with_namespace,
        summary.name,
        tables.status_cell(summary.status, suffix="".join(f",{e}" for e in summary.qualifiers())),
        tables.status_cell(summary.sync),
        tables.status_cell(summary.health),
        f"{summary.chart}@{summary.version}" if summary.chart else summary.wanted_chart or "-",
        str(summary.revision or "-"),
        tables.age(summary.deployed),
        summary.cause,
    ]
