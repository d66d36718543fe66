import re
import sys
import zlib
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from helmrunner.cli import completion, options, output
from helmrunner.cli.command import command
from helmrunner.cli.options import inspect
from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.read.logs import Lines

_COLOURS = ("cyan", "green", "magenta", "blue", "yellow")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


@command
async def logs(
    name: completion.ReleaseName,
    pod: Annotated[str, Argument(help="Only this Pod of the release.", metavar="pod")] = "",
    container: Annotated[str, Option("--container", "-c", help="Only this container.")] = "",
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on printing, also from new Pods.")
    ] = False,
    tail: Annotated[int, Option(min=-1, help="Lines per container; -1 for all.")] = -1,
    since: Annotated[
        str, Option(metavar="DURATION", help="Only lines newer than this, such as 10m.")
    ] = "",
    previous: Annotated[
        bool, Option("--previous", "-p", help="The run before the last restart.")
    ] = False,
    timestamps: Annotated[bool, Option("--timestamps", help="Date each line.")] = False,
    *,
    cluster: options.ClusterOptions,
) -> int | None:
    """Print the logs of a release's Pods, hooks and tests included, with secrets masked."""
    from helmrunner.operations.read import logs

    if follow and previous:
        raise output.CommandError("--previous shows a run that has ended; leave out --follow")
    seconds = _seconds(since) if since else None
    query = logs.Query(pod, container, None if tail < 0 else tail, seconds, previous, timestamps)

    failed = False
    async with inspect.open_view(cluster, name) as view:
        async for item in (logs.follow if follow else logs.read)(view, query):
            if isinstance(item, logs.Lines):
                _print(item, labelled=not (pod and container))
            else:
                failed |= item.failed
                (output.error if item.failed else output.note)(tables.printable(item.message))
    return output.EXIT_ERROR if failed else None


def _seconds(since: str) -> float:
    from helmrunner.formats import durations

    try:
        seconds = durations.parse(since)
    except ValueError as error:
        raise output.CommandError(f"--since: {error}") from None
    if seconds <= 0:
        raise output.CommandError("--since must be longer than zero")
    return seconds


def _print(item: "Lines", *, labelled: bool) -> None:
    colour = _COLOURS[zlib.crc32(item.pod.encode()) % len(_COLOURS)]
    label = tables.styled(f"[{item.pod}/{item.container}]", colour) + " " if labelled else ""
    for line in item.lines:
        if sys.stdout.isatty():
            line = tables.printable(_COLOUR_CODE.sub("", line).expandtabs())
        print(label + line)
    sys.stdout.flush()
