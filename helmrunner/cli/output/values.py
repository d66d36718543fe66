"""A release's values and their changes, as text."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from helmrunner.cli.output import note, tables
from helmrunner.cli.output.tables import Cell
from helmrunner.formats import yaml
from helmrunner.operations.read.values import (
    EffectiveValue,
    ValueChange,
    ValueOrigin,
    ValuesDiff,
    ValuesListing,
    ValuesSubject,
)

_WIDTH = 44
"""Longer values go beneath their row, and longer paths do not widen their column."""
_PATH_WIDTH = 60
_UNCERTAIN = "; if the subchart has a default of its own, templates may see that"
_HEADINGS = {"release": "Changed by the release", "chart": "Changed defaults of the chart"}


def print_listing(listing: ValuesListing, name: str, path: str) -> None:
    subject = listing.subject
    print(tables.styled(_title(subject).capitalize() + _chart(subject), "bold"))
    if listing.values:
        origin = "ORIGIN" if subject.current or not subject.revision else "SET TODAY BY"
        headings = [Cell(text, "bold") for text in ("PATH", "VALUE", origin)]
        print()
        _print([(headings, []), *map(_row, listing.values)])
    elif listing.omitted or not path:
        note(f"The release sets no value{f' under {path}' if path else ''}.")
    else:
        note(f"There is no value under {path}.")
    if listing.omitted:
        note(f"\nAdd --all for the {listing.omitted:,} left to the chart.")
    if not listing.revisions and subject.revision is None:
        note("The release has no Helm revision, so none of these runs yet.")
    elif listing.pending and subject.revision == listing.revisions[0]:
        compare = f"helmrunner values {name} --diff {subject.revision} desired"
        note(f"The spec now asks for other values or another chart: see `{compare}`.")


def print_diff(diff: ValuesDiff, path: str) -> None:
    sides = [_title(each) + _chart(each) for each in (diff.before, diff.after)]
    if diff.changes:
        print(tables.styled(f"From {sides[0]} to {sides[1]}", "bold"))
    else:
        what = "value that the release sets" if diff.omitted else "value"
        note(f"No {what}{f' under {path}' if path else ''} differs from {sides[0]} to {sides[1]}.")
    for cause, heading in _HEADINGS.items():
        if found := [each for each in diff.changes if each.cause == cause]:
            print("\n" + tables.styled(f"{heading} ({len(found):,})", "bold"))
            _print(row for each in found for row in _change(each, diff))
    if diff.omitted:
        note(f"\nChanged defaults of the chart, left out: {diff.omitted:,}.")


_Row = tuple[list[Cell], list[str]]
"""The cells, and the lines beneath them."""


def _row(value: EffectiveValue) -> _Row:
    text, beneath = _spelt(value)
    origin = _origin(value.origin) + (f", copied from {value.copy_of}" if value.copy_of else "")
    origin += _UNCERTAIN * value.uncertain
    if value.overrides:
        others = (f"{_origin(each.origin)} ({_brief(each.value)})" for each in value.overrides)
        origin += (
            f"; {'edits the list of' if value.edits_list else 'overrides'} {', '.join(others)}"
        )
    return [Cell(value.path), Cell(text), Cell(origin, "" if value.is_set else "dim")], beneath


def _change(change: ValueChange, diff: ValuesDiff) -> Iterator[_Row]:
    sides = ("-", "red", change.before, diff.before), ("+", "green", change.after, diff.after)
    for sign, colour, value, subject in sides:
        if value:
            text, beneath = _spelt(value)
            origin = _origin(value.origin) if change.cause == "release" else ""
            if value.is_set and value.origin.kind != "Unknown" and not subject.current:
                origin = f"set today by {origin}"
            origin = f"{origin or 'default'}{_UNCERTAIN}" if value.uncertain else origin
            cells = [Cell(f"{sign} {change.path}", colour), Cell(text, colour), Cell(origin, "dim")]
            yield cells, [tables.styled(f"{sign} {line}", colour) for line in beneath]


def _print(given: Iterable[_Row]) -> None:
    rows = list(given)
    widths = [
        max(
            (len(cells[column].text) for cells, _ in rows if len(cells[column].text) <= most),
            default=0,
        )
        for column, most in enumerate((_PATH_WIDTH, _WIDTH))
    ]
    for cells, beneath in rows:
        padded = (
            tables.styled(*cell) + " " * (width - len(cell.text))
            for cell, width in zip(cells, [*widths, 0], strict=True)
        )
        print("  ".join(padded).rstrip())
        for line in beneath:
            print(line)


def _spelt(value: EffectiveValue) -> tuple[str, list[str]]:
    """The value on one line, or else as YAML on lines of its own."""
    text = "(removed)" if value.removed else _one_line(value.value)
    if len(text) <= _WIDTH:
        return text, []
    lines = value.value if isinstance(value.value, str) else yaml.dump(value.value)
    return "", [f"    {tables.printable(line)}" for line in lines.splitlines()]


def _one_line(value: Any) -> str:
    """Strings have quotes only where they would read as something else."""
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    if is_plain and value[0] not in '[{"(' and yaml.resolve_plain(value) == value:
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def _brief(value: Any) -> str:
    text = _one_line(value)
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def _origin(origin: ValueOrigin) -> str:
    return f"{origin.kind} {origin.name}/{origin.key}" if origin.name else origin.kind.lower()


def _title(subject: ValuesSubject) -> str:
    return f"revision {subject.revision}" if subject.revision else "what the spec asks for"


def _chart(subject: ValuesSubject) -> str:
    facts = [f"{subject.chart}@{subject.version}" if subject.chart else "", subject.status]
    return f" ({', '.join(filter(None, facts))})" if any(facts) else ""
