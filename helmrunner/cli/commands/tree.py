from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from helmrunner.cli.command import command
from helmrunner.cli.commands.status import headline, label
from helmrunner.cli.completion import ReleaseName
from helmrunner.cli.options import ClusterOptions, Output, inspect
from helmrunner.cli.output import data
from helmrunner.cli.output.tables import Cell, Table, status_cell

if TYPE_CHECKING:
    from helmrunner.operations.read.status import Node, StatusReport


@command
async def tree(name: ReleaseName, output: Output = None, *, cluster: ClusterOptions) -> None:
    """Show a release's objects and what they own, down to Pods."""
    from helmrunner.operations.read import status

    async with inspect.open_view(cluster, name) as view:
        report = await status.inspect(view)
    if output:
        data.print_data(data.of(report.objects), output)
    else:
        print(headline(report))
        Table().print(_rows(report.objects, report, ""))
    inspect.warn(report.notes)


def _rows(nodes: Sequence["Node"], report: "StatusReport", lead: str) -> Iterator[list[Cell | str]]:
    for index, node in enumerate(nodes, 1):
        branch, below = ("└─ ", "   ") if index == len(nodes) else ("├─ ", "│  ")
        name = lead + branch + label(node, report)
        yield [name, status_cell(node.sync), status_cell(node.health), node.message]
        yield from _rows(node.children, report, lead + below)
