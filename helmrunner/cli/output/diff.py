"""Prints diffs to a terminal."""

import os
import sys
from collections.abc import Sequence

import typer

from helmrunner.cli import output
from helmrunner.cli.output import findings, wording
from helmrunner.cli.output.markdown import of_report
from helmrunner.preview.diff import ReleaseDiff, Report
from helmrunner.preview.findings import Severity

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SEVERITY_COLOURS = {Severity.CRITICAL: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


def print_report(report: Report) -> None:
    """Leaves the errors to the caller, who prints them in every output format."""
    entries = wording.entries(report)
    _print_findings(entries)
    for entry in entries:
        _print(entry)
    for warning in report.warnings:
        output.warning(warning)
    if report.base and not entries and not report.failed:
        output.note(f"no differences from {report.base}")


def print_text(diffs: Sequence[ReleaseDiff], *, always_change: bool = False) -> None:
    """Prints nothing to standard output if nothing differs, and nothing is at risk."""
    entries = [wording.Entry(diff) for diff in diffs]
    _print_findings(entries)
    for entry in entries:
        _print(entry, always_change=always_change)


def markdown(diffs: Sequence[ReleaseDiff]) -> str:
    return of_report(Report(diffs))


def _print_findings(entries: Sequence[wording.Entry]) -> None:
    """Findings that only inform are notes if nothing differs, so standard output stays empty."""
    listed = findings.of(entries)
    is_result = any(e.diff.differs or each.severity is not Severity.INFO for e, each in listed)
    for entry, each in listed:
        level = each.severity.upper().ljust(max(map(len, Severity)))
        if is_result and _has_colours():
            level = typer.style(level, fg=_SEVERITY_COLOURS[each.severity], bold=True)
        # A name from a chart must neither start a line of its own nor control the terminal.
        text = "".join(c if c.isprintable() else " " for c in each.message)
        line = f"{level} {entry.full_name}: {text} [{each.kind}]"
        print(line, file=sys.stdout if is_result else sys.stderr, flush=True)


def _print(entry: wording.Entry, *, always_change: bool = False) -> None:
    diff, name = entry.diff, entry.full_name
    if diff.presence in ("added", "removed"):
        _print_block([f"# {name}: {entry.presence}"])
    for each in diff.objects:
        header = each.header if each.lines else ()
        _print_block([f"# {name}: {entry.title(each)}", *header], each.lines)
    for unknown in diff.unknown:
        _print_block([f"# {name}: {wording.UNKNOWN}: {unknown}"])
    for fields in diff.generated:
        output.note(f"{name}: {wording.GENERATED}: {fields}")
    for warning in diff.other_warnings:
        output.warning(f"{name}: {warning}")
    for violation in diff.violations:
        output.error(f"{name}: {violation}")
    if diff.change and not diff.violations and (diff.differs or always_change):
        output.note(f"{name}: `sync --change {diff.change}` releases this and nothing else")
    output.note(f"{name}: {entry.summary}")


def _print_block(heading: Sequence[str], lines: Sequence[str] = ()) -> None:
    if _has_colours():
        heading = [typer.style(line, bold=True) for line in heading]
        lines = [_coloured(line) for line in lines]
    print("\n".join([*heading, *lines]), flush=True)


def _has_colours() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _coloured(line: str) -> str:
    return typer.style(line, fg=_COLOURS[line[0]]) if line[:1] in _COLOURS else line
