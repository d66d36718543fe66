from typing import TYPE_CHECKING, Annotated

from typer import Option

from helmrunner.cli import completion, options
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import data, note, tables

if TYPE_CHECKING:
    from helmrunner.operations.read.events import Event, EventBatch


@command
async def events(
    name: completion.ReleaseName,
    watch: inspect.Watch = False,
    warnings: Annotated[bool, Option("--warnings", help="Only Warning events.")] = False,
    output: options.Output = None,
    *,
    cluster: options.ClusterOptions,
) -> None:
    """Show the events of a release, its sources, its objects and their Pods."""
    from helmrunner.operations.read.events import follow, recent

    table = tables.Table("TIME" if watch else "AGE", "TYPE", "REASON", "OBJECT", "MESSAGE")

    def show(batch: "EventBatch") -> None:
        inspect.warn(batch.notes)
        shown = [each for each in batch.events if each.type == "Warning" or not warnings]
        if output and watch:
            data.print_each(shown, output)
        elif output:
            data.print_data(data.of(shown), output)
        elif shown or watch:
            table.print(_row(each, clock=watch) for each in shown)
        else:
            note("No events. A cluster usually keeps them for an hour.")

    async with inspect.open_view(cluster, name) as view:
        if watch:
            async for batch in follow(view):
                show(batch)
        else:
            show(await recent(view))


def _row(event: "Event", *, clock: bool) -> list[tables.Cell | str]:
    """Omits Helm's log from the message, since it has dozens of lines. `-o` prints it."""
    from helmrunner.api import reasons

    return [
        event.time.partition("T")[2] if clock else tables.age(event.time),
        tables.status_cell(event.type),
        event.reason + (f" (x{event.count})" if event.count > 1 else ""),
        f"{event.kind}/{event.name}",
        event.message.partition(reasons.HELM_LOG_HEADING)[0].rstrip(),
    ]
