"""`helmrunner events`"""

from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import completion, options
from helmrunner.cli.options import inspect
from helmrunner.cli.output import note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.events import Event, EventBatch
    from helmrunner.operations.read.release_view import ReleaseView

_HELM_LOG = "\nLast Helm logs:"
"""What follows runs to dozens of lines, and is left to `-o`."""


def events(
    name: completion.ReleaseName,
    watch: inspect.Watch = False,
    warnings: Annotated[bool, typer.Option("--warnings", help="Only Warning events.")] = False,
    output: options.Output = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show the events of a release, its sources, its objects and their Pods."""
    from helmrunner.operations.read.events import follow, recent

    table = tables.Table("TIME" if watch else "AGE", "TYPE", "REASON", "OBJECT", "MESSAGE")

    def show(batch: "EventBatch") -> None:
        inspect.warn(batch.notes)
        shown = [each for each in batch.events if each.type == "Warning" or not warnings]
        if output and watch:
            inspect.print_each(shown, output)
        elif output:
            options.print_data(inspect.data(shown), output)
        elif shown or watch:
            table.print(_row(each, clock=watch) for each in shown)
        else:
            note("No events. A cluster usually keeps them for an hour.")

    async def look(subject: "ReleaseView") -> None:
        if watch:
            async for batch in follow(subject):
                show(batch)
        else:
            show(await recent(subject))

    inspect.at(name, look, namespace=namespace, kubeconfig=kubeconfig, context=context)


def _row(event: "Event", *, clock: bool) -> list[tables.Cell | str]:
    return [
        event.time.partition("T")[2] if clock else tables.age(event.time),
        tables.status_cell(event.type),
        event.reason + (f" (x{event.count})" if event.count > 1 else ""),
        f"{event.kind}/{event.name}",
        event.message.partition(_HELM_LOG)[0].rstrip(),
    ]
