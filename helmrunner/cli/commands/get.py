"""`helmrunner get`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options
from helmrunner.cli.options import inspect
from helmrunner.cli.output import CommandError, note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.listing import Summary

_HEADINGS = ("NAME", "STATUS", "SYNC", "HEALTH", "CHART", "REV", "DEPLOYED", "MESSAGE")


def get(
    names: completion.ReleaseNames = None,
    all_namespaces: options.AllNamespaces = False,
    selector: Annotated[
        str, typer.Option("--selector", "-l", help="Only those with these labels, such as a=b.")
    ] = "",
    status: Annotated[
        list[str] | None,
        typer.Option(
            help="Only those in one of these states, such as failed,degraded or not-ready."
        ),
    ] = None,
    watch: inspect.Watch = False,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """List HelmReleases."""
    from helmrunner.kube.client import KubeClient
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.operations.read import listing

    filters = listing.read_filters(status or ())
    config = ClusterConfig.load(kubeconfig, context)
    scope = "" if all_namespaces else namespace or config.namespace
    where = f"in namespace '{scope}'" if scope else "in any namespace"
    table = tables.Table(*["NAMESPACE"] * all_namespaces, *_HEADINGS, brief=True)

    def chosen(summary: "Summary") -> bool:
        return summary.matches(filters) and (not names or summary.name in names)

    async def once(kube: KubeClient) -> None:
        found = await listing.summaries(kube, scope, labels=selector)
        shown = list(filter(chosen, found))
        missing = sorted({*(names or ())} - {each.name for each in found})
        if output:
            options.print_data(inspect.data(shown), output)
        elif shown:
            table.print(_row(each, all_namespaces) for each in shown)
        elif not missing:
            note(f"No {'matching ' if selector or filters else ''}HelmReleases {where}.")
        if missing:
            raise CommandError(f"there is no HelmRelease '{missing[0]}' {where}")

    async def onward(kube: KubeClient) -> None:
        matching: set[tuple[str, str]] = set()
        async for changed in listing.changes(kube, scope, labels=selector):
            # One that leaves the filter is shown once more, so that its last line is true.
            shown = [e for e in changed if chosen(e) or (e.namespace, e.name) in matching]
            matching -= {(each.namespace, each.name) for each in shown}
            matching |= {(each.namespace, each.name) for each in shown if chosen(each)}
            if output:
                inspect.print_each(shown, output)
            else:
                table.print(_row(each, all_namespaces) for each in shown)

    async def connected() -> None:
        async with KubeClient(config) as kube:
            await (onward if watch else once)(kube)

    inspect.run(connected())


def _row(summary: "Summary", with_namespace: bool) -> list[tables.Cell | str]:
    is_plain = summary.state == "Ready" or (summary.state == "Suspended" and summary.ready)
    return [
        *[summary.namespace] * with_namespace,
        summary.name,
        tables.status_cell(
            summary.state, suffix=",Held" if summary.held or summary.waiting else ""
        ),
        tables.status_cell(summary.sync),
        tables.status_cell(summary.health),
        f"{summary.chart}@{summary.version}" if summary.chart else "-",
        str(summary.revision or "-"),
        tables.age(summary.deployed),
        (summary.health_message or summary.waiting) if is_plain else summary.message,
    ]
