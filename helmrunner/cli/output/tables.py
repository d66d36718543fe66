"""Tables and wrapped text. Control characters are replaced, so text cannot control the terminal."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import typer

_COLOURS = {
    **dict.fromkeys(("Ready", "Synced", "Healthy", "Passed", "deployed"), "green"),
    **dict.fromkeys(("Failed", "Stalled", "Degraded", "Missing", "failed"), "red"),
    **dict.fromkeys(("Normal", "Unknown", "superseded", "uninstalled", "Deleted", "-"), "dim"),
    "Static": "dim",
    "Suspended": "cyan",
}
_GAP = "  "
_MIN_MESSAGE_WIDTH = 40
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


class Cell(NamedTuple):
    text: str
    style: str = ""


def status_cell(word: str, *, suffix: str = "") -> Cell:
    return Cell(word + suffix, _COLOURS.get(word, "yellow"))


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def styled(text: str, style: str = "") -> str:
    """`style` is a colour, `bold` or `dim`."""
    text = printable(text)
    if not (style and text and sys.stdout.isatty()) or os.environ.get("NO_COLOR"):
        return text
    if style in ("bold", "dim"):
        return typer.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return typer.style(text, fg=style)


def age(time: str) -> str:
    """The time since a timestamp, such as `45s`, `12m` or `3d`."""
    if not time:
        return "-"
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()))
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // size}{unit}"


def short_revision(revision: str) -> str:
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{28,}$", r"\1", revision)


def wrapped(text: str, indent: int) -> list[str]:
    """The text's lines, wrapped to the terminal's width less `indent`, but not for a pipe."""
    lines = [printable(line.expandtabs(4)) for line in text.splitlines()]
    if not sys.stdout.isatty():
        return lines
    width = max(_columns_left(indent), _MIN_MESSAGE_WIDTH)
    return [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)]


class Table:
    """A table that is printed in batches. Columns only widen, and the last is a wrapped message."""

    def __init__(self, *headings: str, indent: str = "", brief: bool = False) -> None:
        """`brief` keeps each message to one line."""
        self._headings = headings
        self._indent = indent
        self._brief = brief
        self._widths: list[int] = []

    def print(self, rows: Iterable[Sequence[Cell | str]]) -> None:
        cells = [[Cell(c) if isinstance(c, str) else c for c in row] for row in rows]
        if not cells:
            return
        headings = [Cell(text, "bold") for text in self._headings if not self._widths]
        self._widths = self._widths or [0] * (len(cells[0]) - 1)
        for row in filter(None, [headings, *cells]):
            self._widths = [max(w, len(c.text)) for w, c in zip(self._widths, row, strict=False)]
        start = len(self._indent) + sum(width + len(_GAP) for width in self._widths if width)
        beneath = sys.stdout.isatty() and _columns_left(start) < _MIN_MESSAGE_WIDTH
        if headings:
            self._row([*headings[:-1], Cell("") if beneath else headings[-1]], start, beneath)
        for row in cells:
            self._row(row, start, beneath)
        sys.stdout.flush()

    def _row(self, row: Sequence[Cell], start: int, beneath: bool) -> None:
        text, style = row[-1]
        lead = self._indent + "".join(
            styled(*cell) + " " * (width - len(cell.text)) + _GAP
            for width, cell in zip(self._widths, row, strict=False)
            if width
        )
        start = len(self._indent) + 4 if beneath else start
        lines = wrapped(headline(text) if self._brief else text, start)
        if self._brief and len(lines) > 1:
            lines = [" ".join(lines)[: max(_columns_left(start), _MIN_MESSAGE_WIDTH) - 1] + "…"]
        if beneath or not lines:
            print(lead.rstrip())
            lead, style = " " * start, style or "dim"
        for line in lines:
            print(lead + styled(line, style))
            lead = " " * start


def headline(message: str) -> str:
    """The first line, joined with the second if it ends in a colon."""
    first, *rest = message.split("\n", 2)
    return f"{first} {rest[0].strip()}" if rest and first.endswith(":") else first


def _columns_left(used: int) -> int:
    return shutil.get_terminal_size().columns - used
