"""Prints sources: a table, and below it each failure once, with the releases that it affects."""

from collections.abc import Sequence

from helmrunner.cli.output import tables
from helmrunner.operations.read.sources.rows import Row, User
from helmrunner.operations.write.fetch_source import FetchResult

_IN_TABLE, _BELOW = 3, 10
_INDENT = "  "
_OUTCOMES = {"Updated": "green", "Unchanged": "green", "Failed": "red", "TimedOut": "yellow"}


def print_table(rows: Sequence[Row], namespace: str, *, every_release: bool) -> None:
    """`namespace` is left out of names. With `every_release`, no list is cut short."""
    elsewhere = any(each.namespace != namespace for each in rows)
    headings = (*["NAMESPACE"] * elsewhere, "KIND", "NAME", "STATUS", "REVISION", "UPDATED")
    tables.Table(*headings, "RELEASES").print(
        [
            *[each.namespace] * elsewhere,
            each.kind,
            each.name,
            _status(each),
            tables.short_revision(each.revision) or "-",
            tables.age(each.updated),
            _names(each, None if every_release else _IN_TABLE) or "-",
        ]
        for each in rows
    )
    for each in rows:
        if each.message or each.failing_charts:
            _print_details(each, None if every_release else _BELOW)


def print_fetch(result: FetchResult) -> None:
    outcome = tables.styled(result.outcome, _OUTCOMES[result.outcome])
    message = tables.short_revision(result.message) if result.succeeded else result.message
    name = f"{result.kind} {result.namespace}/{result.name}"
    print(f"{name}: {outcome}: {tables.printable(message)}", flush=True)


def _status(row: Row) -> tables.Cell:
    if row.failing_charts and not row.failing:
        return tables.Cell(f"{row.state},ChartFailed", "yellow")
    return tables.status_cell(row.state)


def _names(row: Row, most: int | None) -> str:
    def name(user: User) -> str:
        return user.name if user.namespace == row.namespace else f"{user.namespace}/{user.name}"

    shown = row.used_by[:most]
    more = row.releases - len(shown)
    return ", ".join(map(name, shown)) + (f" and {more:,} more" if more else "")


def _print_details(row: Row, most: int | None) -> None:
    title = tables.styled(f"{row.kind} {row.namespace}/{row.name}", "bold")
    since = f", for {tables.age(row.since)}" if row.since and row.failing else ""
    state = tables.styled(*tables.status_cell(row.state))
    print(f"\n{title}: {state}{since}")
    lines = [row.message, row.effect]
    alike: dict[str, list[str]] = {}
    for each in row.chart_failures[:most]:
        alike.setdefault(each.message, []).append(f"{each.namespace}/{each.name}")
    for message, names in alike.items():
        start, verb = ("the charts", "fail") if len(names) > 1 else ("the chart", "fails")
        lines.append(f"{start} of {', '.join(names)} {verb}: {message}")
    if more := row.failing_charts - len(row.chart_failures[:most]):
        lines.append(f"and {more:,} more")
    for text in lines:
        for line in tables.wrapped(text, len(_INDENT)):
            print(_INDENT + line)
