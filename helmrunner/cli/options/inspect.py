"""What the commands that read releases share."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from helmrunner.cli import options, output
from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.read.release_view import ReleaseView

Watch = Annotated[bool, Option("--watch", "-w", help="Go on printing what changes.")]


@contextlib.asynccontextmanager
async def open_view(cluster: options.ClusterOptions, name: str) -> AsyncIterator["ReleaseView"]:
    from helmrunner.api.resources import Key
    from helmrunner.operations.read import release_view

    key = Key(cluster.effective_namespace, name)
    with exit_on_broken_pipe():
        async with cluster.connect() as kube, release_view.open_view(kube, key) as view:
            yield view


@contextlib.contextmanager
def exit_on_broken_pipe() -> Iterator[None]:
    """Ends the command with code 0 when a reader such as `head` closes the pipe."""
    try:
        yield
    except BrokenPipeError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        output.warning(tables.printable(note))
