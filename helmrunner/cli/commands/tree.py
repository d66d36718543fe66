from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.commands.status import headline, label
from helmrunner.cli.options import inspect
from helmrunner.cli.output import data, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.status import Node


@command
async def tree(
    name: completion.ReleaseName, output: options.Output = None, *, cluster: options.ClusterOptions
) -> None:
    """Show a release's objects and what they own, down to Pods."""
    from helmrunner.operations.read import status

    async with inspect.open_view(cluster, name) as view:
        report = await status.inspect(view)
    if output:
        data.print_data(data.of(report.objects), output)
    else:
        print(headline(report))
        tables.Table().print(
            [
                branch + label(node, report),
                tables.status_cell(node.sync),
                tables.status_cell(node.health),
                node.message,
            ]
            for branch, node in _branches(report.objects, "")
        )
    inspect.warn(report.notes)


def _branches(nodes: Sequence["Node"], prefix: str) -> Iterator[tuple[str, "Node"]]:
    for index, node in enumerate(nodes, 1):
        last = index == len(nodes)
        yield prefix + ("└─ " if last else "├─ "), node
        yield from _branches(node.children, prefix + ("   " if last else "│  "))
