"""`helmrunner tree`"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from helmrunner.cli import completion, options
from helmrunner.cli.commands import status
from helmrunner.cli.options import inspect
from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.read.status import Node


def tree(
    name: completion.ReleaseName,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show a release's objects and what they own, down to Pods."""
    from helmrunner.operations.read import status as read_status

    report = inspect.at(
        name, read_status.inspect, namespace=namespace, kubeconfig=kubeconfig, context=context
    )
    if output:
        options.print_data(inspect.data(report.objects), output)
    else:
        print(status.headline(report))
        tables.Table().print(
            [
                branch + status.label(node, report),
                tables.status_cell(node.sync),
                tables.status_cell(node.health),
                node.message,
            ]
            for branch, node in _branches(report.objects, "")
        )
    inspect.warn(report.notes)


def _branches(nodes: Sequence["Node"], stem: str) -> Iterator[tuple[str, "Node"]]:
    for index, node in enumerate(nodes, 1):
        last = index == len(nodes)
        yield stem + ("└─ " if last else "├─ "), node
        yield from _branches(node.children, stem + ("   " if last else "│  "))
