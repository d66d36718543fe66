"""Formats diffs for a terminal and for a pull request comment."""

import html
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import typer

from helmrunner.cli import output
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.preview.diff import ReleaseDiff

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_HOOK_VERBS = {DiffAction.PRUNE: "remove", DiffAction.KEEP: "remove"}
"""Hooks are not "pruned", since Helm deletes nothing when a chart drops one."""
_GENERATED = "generated afresh on each render, and not counted"
_COMMENT_CHARACTERS = 60_000
"""GitHub's limit for a comment is 65,536."""


def print_text(diffs: Sequence[ReleaseDiff], *, always_change: bool = False) -> None:
    """Prints nothing to standard output if nothing differs."""
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for diff in diffs:
        for each in diff.objects:
            title = f"# {diff.key}: {_title(each)}"
            heading = [title, *(each.header if each.lines else ())]
            lines = [typer.style(line, bold=True) if coloured else line for line in heading]
            lines += [_coloured(line) if coloured else line for line in each.lines]
            print("\n".join(lines), flush=True)
        for fields in diff.generated:
            output.note(f"{diff.key}: {_GENERATED}: {fields}")
        for warning in diff.warnings:
            output.warning(f"{diff.key}: {warning}")
        for violation in diff.violations:
            output.error(f"{diff.key}: {violation}")
        if diff.change and (diff.differs or always_change):
            output.note(f"{diff.key}: `sync --change {diff.change}` releases this and nothing else")
        output.note(f"{diff.key}: {_summary(diff)}")


def markdown(diffs: Sequence[ReleaseDiff]) -> str:
    """Lists the longest diffs by name only, if the comment would otherwise be too long."""
    lengths = sorted({_length(each) for diff in diffs for each in diff.objects}, reverse=True)
    text = ""
    for longest in [*lengths, 0]:
        text = "\n\n".join(block for diff in diffs for block in _blocks(diff, longest))
        if len(text) <= _COMMENT_CHARACTERS:
            break
    return text


def _blocks(diff: ReleaseDiff, longest: int) -> Iterator[str]:
    yield f"### {_code(str(diff.key))}: {_summary(diff)}"
    bullets = [
        *(f"- **Error:** {_code(each)}" for each in diff.errors),
        *(f"- **Violation:** {_code(str(each))}" for each in diff.violations),
        *(f"- **Warning:** {_code(each)}" for each in diff.warnings),
        *(f"- {_GENERATED.capitalize()}: {_code(each)}" for each in diff.generated),
        *([f"- Change: {_code(diff.change)}"] if diff.change and diff.differs else []),
    ]
    if bullets:
        yield "\n".join(bullets)
    for each in diff.objects:
        if not each.lines:
            yield f"- {_code(_title(each))}"
        elif _length(each) > longest:
            yield f"- {_code(_title(each))} ({len(each.lines)} lines, too long to show here)"
        else:
            body = "\n".join(each.lines)
            fence = _ticks(body, at_least=3)
            opened = " open" if each.action is DiffAction.CHANGE else ""
            yield f"<details{opened}><summary>{html.escape(_title(each))}</summary>"
            yield f"{fence}diff\n{body}\n{fence}"
            yield "</details>"


def _length(diff: ObjectDiff) -> int:
    return sum(map(len, diff.lines))


def _title(diff: ObjectDiff) -> str:
    if diff.action is DiffAction.KEEP and not diff.hook:
        return f"{diff.id} is kept: {diff.note}"
    action = _HOOK_VERBS.get(diff.action, diff.action) if diff.hook else diff.action
    return f"{action} {diff.id} ({diff.note})" if diff.note else f"{action} {diff.id}"


def _summary(diff: ReleaseDiff) -> str:
    counts = Counter(each.action for each in diff.objects if not each.hook)
    parts = [f"{counts[action]} to {action}" for action in DiffAction if counts[action]]
    hooks = Counter(_HOOK_VERBS.get(e.action, e.action) for e in diff.objects if e.hook)
    parts += [f"{n} hook{'s' * (n > 1)} to {verb}" for verb, n in hooks.items()]
    parts += ["to be installed again"] if diff.reinstalled else []
    parts += ["not fully compared" if parts else "not compared"] if diff.errors else []
    summary = ", ".join(parts) or "no differences"
    count = len(diff.violations)
    return f"{summary}; blocked by {count} violation{'s' * (count > 1)}" if count else summary


def _coloured(line: str) -> str:
    return typer.style(line, fg=_COLOURS[line[0]]) if line[:1] in _COLOURS else line


def _code(text: str) -> str:
    ticks = _ticks(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{' '.join(text.split())}{padding}{ticks}"


def _ticks(text: str, *, at_least: int) -> str:
    """A fence longer than any run of backticks in the text, so that the text cannot close it."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
