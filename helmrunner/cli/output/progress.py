"""Live progress of releases in the terminal."""

import contextlib
import os
import textwrap
from collections.abc import AsyncGenerator, Collection, Iterable
from typing import TYPE_CHECKING

import typer

from helmrunner.cli.output import tables

if TYPE_CHECKING:
    from helmrunner.operations.follow import ReleaseOutcome, Update

APPLIED = ("ready", "held", "suspended")
"""The outcomes with which `apply` and `check` succeed."""

_COLOURS = {"failed": "red", "timed out": "red", "ready": "green", "succeeded": "green"}


async def show(updates: AsyncGenerator["Update"]) -> list["ReleaseOutcome"]:
    """Prints steps to standard error and outcomes to standard output, as they arrive."""
    from helmrunner.operations.follow import ReleaseOutcome

    outcomes = []
    async with contextlib.aclosing(updates):
        async for update in updates:
            if isinstance(update, ReleaseOutcome):
                outcomes.append(update)
                kind = _styled(update.kind, _COLOURS.get(update.kind, "yellow"))
                message = textwrap.indent(_printable(update.message), "  ").lstrip()
                typer.echo(f"{update.key} {kind}: {message}")
            else:
                # A step shows only the headline, since the outcome has the whole message.
                headline = _printable(tables.headline(update.message))
                reason = _styled(update.reason, "yellow" if update.warning else "cyan")
                typer.echo(f"{update.key} {reason}: {headline}", err=True)
    return outcomes


def exit_code(outcomes: Iterable["ReleaseOutcome"], *, wanted: Collection[str] = ("ready",)) -> int:
    return int(any(outcome.kind not in wanted for outcome in outcomes))


def _styled(word: str, colour: str) -> str:
    word = _printable(word)
    return word if os.environ.get("NO_COLOR") else typer.style(word, fg=colour, bold=True)


def _printable(text: str) -> str:
    """Removes control characters, since messages quote logs that could control the terminal."""
    return "".join(c for c in text if c.isprintable() or c in "\n\t")
