"""The findings of several diffs as one list, which the terminal and Markdown share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from helmrunner.cli.output.wording import Entry, plural
from helmrunner.preview.findings import Finding, Severity

Listed = tuple[Entry, Finding]


def of(entries: Iterable[Entry]) -> list[Listed]:
    """The most severe come first."""
    found = ((entry, each) for entry in entries for each in entry.diff.findings)
    return sorted(found, key=lambda pair: -pair[1].severity.rank)


def totals(listed: Sequence[Listed]) -> str:
    counts = Counter(each.severity for _, each in listed)
    parts = (f"{counts[level]} {level}" for level in reversed(Severity) if counts[level])
    return f"{plural(len(listed), 'finding')}: {', '.join(parts)}"
