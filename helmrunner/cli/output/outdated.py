"""The table and the Markdown of `outdated`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from helmrunner.cli.output import tables
from helmrunner.cli.output.markdown_text import cell, code
from helmrunner.cli.output.wording import plural
from helmrunner.repository.cluster import listed

if TYPE_CHECKING:
    from helmrunner.operations.read.outdated import Row

_STYLES = {"up to date": "green", "unknown": "dim", "failed": "red"}


def print_table(rows: "Sequence[Row]", *, namespaces: bool, selected: bool) -> None:
    """With `selected`, the versions are those that files select, and none is running."""
    clusters = any(each.cluster for each in rows)
    first = [*["CLUSTER"] * clusters, *["NAMESPACE"] * namespaces, "NAME", "CHART"]
    table = tables.Table(*first, *map(str.upper, _headings(selected)), "STATUS", brief=True)
    table.print(
        [
            *[row.cluster] * clusters,
            *[row.namespace] * namespaces,
            row.name,
            *(text or "-" for text in (row.chart, *_versions(row, selected))),
            tables.Cell(_status(row), _style(row)),
        ]
        for row in rows
    )


def markdown(rows: "Sequence[Row]", problems: Sequence[str], *, selected: bool) -> str:
    """Has a row for each release but those that are up to date, which it counts."""
    parts = [f"**{_totals(rows)}**"]
    if errors := [*problems, *failures(rows)]:
        parts.append("\n".join(["> [!CAUTION]", *(f"> - {code(each)}" for each in errors)]))
    lines = [["Release", "Chart", *_headings(selected), "Status"]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        if (found := row.versions).is_remarkable:
            status = f"{_state(row)}, **deprecated**" if found.deprecated else _state(row)
            cells = map(cell, (_name(row), row.chart, *_versions(row, selected)))
            lines.append([*cells, f"{status}: {cell(found.note)}" if found.note else status])
    if lines[2:]:
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(parts)


def failures(rows: "Sequence[Row]") -> list[str]:
    """Each cause once, with the releases that it concerns."""
    names = defaultdict(list)
    for row in rows:
        if row.versions.error:
            names[row.versions.error].append(_name(row))
    return [tables.printable(f"{listed(each)}: {error}") for error, each in names.items()]


def _headings(selected: bool) -> list[str]:
    return [*(["Selected"] if selected else ["Running", "Allowed"]), "Patch", "Minor", "Major"]


def _versions(row: "Row", selected: bool) -> list[str]:
    found = row.versions
    return [found.running, *[found.allowed] * (not selected), found.patch, found.minor, found.major]


def _name(row: "Row") -> str:
    return f"{row.cluster}: " * bool(row.cluster) + f"{row.namespace}/{row.name}"


def _state(row: "Row") -> str:
    found = row.versions
    if found.behind == "unknown":
        return "failed" if found.error else "unknown"
    if found.is_outdated:
        return "outdated"
    return "up to date" if found.running else "not installed"


def _status(row: "Row") -> str:
    found = row.versions
    return (
        _state(row) + ", deprecated" * bool(found.deprecated) + f": {found.note}" * bool(found.note)
    )


def _style(row: "Row") -> str:
    return "red" if row.versions.deprecated else _STYLES.get(_state(row), "yellow")


def _totals(rows: "Sequence[Row]") -> str:
    counts = Counter(map(_state, rows))
    counts["deprecated"] = sum(bool(each.versions.deprecated) for each in rows)
    order = ("outdated", "up to date", "not installed", "unknown", "failed", "deprecated")
    counted = ", ".join(f"{counts[state]} {state}" for state in order if counts[state])
    return f"{plural(len(rows), 'release')}{': ' * bool(counted)}{counted}."
