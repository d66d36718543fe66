"""`helmrunner tree`"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from helmrunner.cli import completion, layout, looking, options, status

if TYPE_CHECKING:
    from helmrunner.operations.inspection import Node


def tree(
    name: completion.ReleaseName,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show a release's objects and what they own, down to Pods."""
    from helmrunner.operations import inspection

    report = looking.at(
        name, inspection.inspect, namespace=namespace, kubeconfig=kubeconfig, context=context
    )
    if output:
        options.print_data(looking.data(report.objects), output)
    else:
        print(status.headline(report))
        layout.Table().print(
            [
                branch + status.label(node, report),
                layout.verdict(node.sync),
                layout.verdict(node.health),
                node.message,
            ]
            for branch, node in _branches(report.objects, "")
        )
    looking.warn(report.notes)


def _branches(nodes: Sequence["Node"], stem: str) -> Iterator[tuple[str, "Node"]]:
    for index, node in enumerate(nodes, 1):
        last = index == len(nodes)
        yield stem + ("└─ " if last else "├─ "), node
        yield from _branches(node.children, stem + ("   " if last else "│  "))
