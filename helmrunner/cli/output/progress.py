"""Live progress of releases in the terminal."""

import contextlib
import os
import textwrap
from collections.abc import AsyncGenerator, Collection, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from helmrunner.cli import output
from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.follow import ReleaseOutcome, Update

DEFAULT_TIMEOUT = "10m"
Timeout = Annotated[
    str, typer.Option("--timeout", help="How long to wait for the outcome; 0 for no limit.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")
]

_COLOURS = {"failed": "red", "timed out": "red", "ready": "green", "succeeded": "green"}


def seconds(timeout: str) -> float | None:
    """The value of `--timeout`, as `follow` takes it."""
    from helmrunner.formats import durations

    try:
        limit = durations.parse(timeout)
    except ValueError:
        limit = -1
    if limit < 0:
        raise output.CommandError(f"--timeout must be a duration such as 90s or 5m, not {timeout}")
    return limit or None


async def show(updates: AsyncGenerator["Update"]) -> list["ReleaseOutcome"]:
    """Prints steps to standard error and outcomes to standard output, as they come."""
    from helmrunner.operations.follow import ReleaseOutcome

    outcomes = []
    async with contextlib.aclosing(updates):
        async for update in updates:
            if isinstance(update, ReleaseOutcome):
                outcomes.append(update)
                kind = _styled(update.kind, _COLOURS.get(update.kind, "yellow"))
                typer.echo(f"{update.key} {kind}: {_indented(update.message)}")
            else:
                # The outcome repeats a failure in full.
                headline = _printable(tables.headline(update.message))
                reason = _styled(update.reason, "yellow" if update.warning else "cyan")
                typer.echo(f"{update.key} {reason}: {headline}", err=True)
    return outcomes


def exit_code(outcomes: Iterable["ReleaseOutcome"], *, wanted: Collection[str] = ("ready",)) -> int:
    return int(any(outcome.kind not in wanted for outcome in outcomes))


def _styled(word: str, colour: str) -> str:
    word = _printable(word)
    return word if os.environ.get("NO_COLOR") else typer.style(word, fg=colour, bold=True)


def _indented(message: str) -> str:
    return textwrap.indent(_printable(message), "  ").lstrip()


def _printable(text: str) -> str:
    """Messages quote logs, whose control characters would act on the terminal."""
    return "".join(c for c in text if c.isprintable() or c in "\n\t")
