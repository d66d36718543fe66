"""A diff as one comment for a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from helmrunner.cli.output import findings, wording
from helmrunner.cli.output.markdown_text import cell, code, details, html_code, one_line
from helmrunner.cli.output.wording import Entry, plural
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.preview.diff import Report
from helmrunner.preview.findings import Finding, Severity, workloads

_COMMENT_BYTES = 60_000
"""GitHub's limit is 65,536 characters. The rest is for what a job adds."""
_ALERT_BYTES = 9_000
_FINDINGS_BYTES = 16_000
_TABLE_BYTES = 24_000
_OPEN_INFO_ROWS = 10
"""More findings than these that only inform are collapsed."""
_LEAST_SECTION_BYTES = 4_000
_NOTICE_BYTES = 200
"""Room for a line that says what is left out."""
_SEE_ALL = "The text and JSON outputs have everything."


@dataclass
class _Block:
    text: str
    expanded: str = ""
    """What replaces the text if there is room."""


def of_report(report: Report) -> str:
    """Leaves out the longest diffs first, then details and then rows, and says so."""
    entries = sorted(wording.entries(report), key=_urgency)
    rows = [each for each in entries if _has_row(each)]
    opening = _findings(findings.of(entries))
    parts = [
        opening,
        _alert("CAUTION", "Error", report.errors),
        _alert("WARNING", "Warning", report.warnings),
        _table(rows, _TABLE_BYTES - _size(opening) // 2),
        _totals(report, entries),
    ]
    head = "\n\n".join(filter(None, parts))
    sections = [list(_section(each)) for each in entries if _has_row(each) or each.diff.generated]
    return "\n\n".join([head, *_fit(sections, _COMMENT_BYTES - _size(head))])


def _has_row(entry: Entry) -> bool:
    diff = entry.diff
    remarks = diff.errors or diff.violations or diff.warnings or diff.findings
    return bool(diff.differs or diff.presence or remarks)


def _urgency(entry: Entry) -> tuple[bool, ...]:
    """Sorts first what a reviewer must not miss, since the last entries may be left out."""
    diff = entry.diff
    removes = diff.presence == "removed" or diff.reinstalled or any(map(_is_deleted, diff.objects))
    failed = bool(diff.errors or diff.violations)
    return not failed, not removes, not diff.differs, _only_versions(entry)


def _is_deleted(diff: ObjectDiff) -> bool:
    return diff.action is DiffAction.PRUNE and not diff.hook


def _only_versions(entry: Entry) -> bool:
    diff = entry.diff
    folded = all(each.folded and not each.folded.rest for each in diff.objects)
    return bool(diff.objects) and folded and not (diff.unknown or diff.errors or diff.reinstalled)


def _findings(listed: Sequence[findings.Listed]) -> str:
    """They have room of their own. If that runs out, the least severe are counted by kind."""
    if not listed:
        return ""
    lines = _first([_finding(*each) for each in listed], _FINDINGS_BYTES)
    urgent = sum(each.severity is not Severity.INFO for _, each in listed)
    parts = [f"**{findings.totals(listed)}**", "\n".join(lines)]
    if len(info := lines[urgent:]) > _OPEN_INFO_ROWS:
        summary = f"<details><summary>{len(info)} for information</summary>"
        parts[1:] = "\n".join(lines[:urgent]), summary, "\n".join(info), "</details>"
    if left := Counter(f"{e.severity} {code(e.kind)}" for _, e in listed[len(lines) :]):
        counts = ", ".join(f"{count} {what}" for what, count in left.items())
        parts.append(f"**Left out:** {counts}. {_SEE_ALL}")
    return "\n\n".join(filter(None, parts))


def _finding(entry: Entry, finding: Finding) -> str:
    level = finding.severity.capitalize()
    level = level if finding.severity is Severity.INFO else f"**{level}**"
    return f"- {level} {code(finding.kind)} in {code(entry.full_name)}: {code(finding.message)}"


def _alert(kind: str, label: str, messages: Sequence[str]) -> str:
    lines = _first([f"> - **{label}:** {code(each)}" for each in messages], _ALERT_BYTES)
    if left := len(messages) - len(lines):
        lines.append(f"> - **Left out:** {plural(left, f'more {label.lower()}')}. {_SEE_ALL}")
    return "\n".join([f"> [!{kind}]", *lines]) if lines else ""


def _table(entries: Sequence[Entry], room: int) -> str:
    if not entries:
        return ""
    rows = [["Cluster", "Release or Kustomization", "Changes", "Notes"], ["---"] * 4]
    for each in entries:
        failed = each.diff.errors or each.diff.violations or each.diff.presence == "removed"
        summary = f"**{each.summary}**" if failed else each.summary
        rows.append([cell(each.diff.cluster), cell(each.name), summary, ", ".join(_notes(each))])
    start = 0 if any(each.diff.cluster for each in entries) else 1
    lines = _first([f"| {' | '.join(row[start:])} |" for row in rows], room)
    if left := len(rows) - len(lines):
        lines.append(f"\n**Left out:** {plural(left, 'more row')}, which the totals count.")
    return "\n".join(lines)


def _notes(entry: Entry) -> Iterator[str]:
    if _only_versions(entry):
        yield "only version labels and checksums"
    if any(each.folded and each.folded.restarts for each in entry.diff.objects):
        yield "Pods restart"
    if entry.diff.findings:
        yield plural(len(entry.diff.findings), "finding")
    if entry.diff.warnings:
        yield plural(len(entry.diff.warnings), "warning")


def _totals(report: Report, entries: Sequence[Entry]) -> str:
    base = f" from {code(report.base)}" if report.base else ""
    incomplete = sum(bool(each.diff.errors) for each in entries)
    if report.differs:
        nouns = Counter(
            "Kustomization" if e.plain else "release" for e in entries if e.diff.differs
        )
        subjects = " and ".join(plural(count, noun) for noun, count in sorted(nouns.items()))
        counts = ", ".join(wording.counts(entries))
        text = f"Differences{base} in {subjects}" + (f": {counts}." if counts else ".")
    elif report.errors or incomplete:
        text = f"Nothing that could be compared differs{base}."
    else:
        text = f"There are no differences{base}."
    if same := sum(not (each.plain or _has_row(each)) for each in entries):
        text += f" Unchanged: {plural(same, 'release')}."
    return text + (f" **{incomplete} could not be fully compared.**" if incomplete else "")


def _section(entry: Entry) -> Iterator[_Block]:
    diff = entry.diff
    yield _Block(f"### {code(entry.full_name)}: {entry.summary}")
    said = {str(each.object) for each in diff.findings if each.kind == workloads.RESTART}
    restarted = [str(each.id) for each in diff.objects if each.folded and each.folded.restarts]
    bullets = {
        "**Error:**": diff.errors,
        "**Violation:**": [str(each) for each in diff.violations],
        "**Warning:**": diff.warnings,
        f"**{wording.UNKNOWN.capitalize()}:**": diff.unknown,
        "Pods restart:": [each for each in restarted if each not in said],
        f"{wording.GENERATED.capitalize()}:": diff.generated,
        "Change:": [diff.change] if diff.change and diff.differs else [],
    }
    yield from (_Block(f"- {k} {code(text)}") for k, texts in bullets.items() for text in texts)
    for each in sorted(diff.objects, key=lambda each: not _is_deleted(each)):
        if lines := each.folded.rest if each.folded else each.lines:
            title = entry.title(each)
            named = f"- {code(title)} ({len(lines)} lines, too long to show here)"
            opened = each.action is DiffAction.CHANGE
            yield _Block(named, details(html_code(title), "diff", lines, opened=opened))
        elif not each.folded:
            yield _Block(f"- {code(entry.title(each))}")
    if folded := [(entry.title(each), each.folded) for each in diff.objects if each.folded]:
        summary = f"Version labels and checksums of {plural(len(folded), 'object')}"
        listed = []
        for title, split in folded:
            listed += [one_line(title), *(f"  {one_line(value)}" for value in split.values)]
        yield _Block(f"- {summary} (too long to show here)", details(summary, "text", listed))


def _fit(sections: Sequence[list[_Block]], room: int) -> list[str]:
    room -= _NOTICE_BYTES
    crowded = _total(*sections) > room
    # Half of a crowded comment is kept for diffs, which say more than further names.
    kept = list(_shortened(sections, room // 2)) if crowded else sections
    _expand(kept, room - _total(*kept))
    texts = [block.text for section in kept for block in section]
    if left := len(sections) - len(kept):
        texts.append(f"**Left out:** the details of {left} more. {_SEE_ALL}")
    return texts


def _shortened(sections: Sequence[list[_Block]], room: int) -> Iterator[list[_Block]]:
    """Gives each section a share, so that a huge one does not crowd out the others."""
    share = max(room // len(sections), _LEAST_SECTION_BYTES)
    for section in sections:
        kept = section[: len(_first([each.text for each in section], share - _NOTICE_BYTES))]
        if left := len(section) - len(kept):
            kept.append(_Block(f"- **Left out:** {plural(left, 'more item')}. {_SEE_ALL}"))
        if (room := room - _total(kept)) < 0:
            return
        yield kept


def _expand(sections: Sequence[list[_Block]], room: int) -> None:
    """Takes the shortest diffs first, and about as much text from each section."""
    turns: list[tuple[int, _Block]] = []
    for section in sections:
        blocks = sorted((each for each in section if each.expanded), key=lambda b: len(b.expanded))
        turns += zip(accumulate(len(each.expanded) for each in blocks), blocks, strict=True)
    for _, block in sorted(turns, key=lambda turn: turn[0]):
        if (growth := _size(block.expanded) - _size(block.text)) <= room:
            block.text, room = block.expanded, room - growth


def _total(*sections: list[_Block]) -> int:
    return sum(_size(block.text) for section in sections for block in section)


def _first(texts: Sequence[str], room: int) -> list[str]:
    """As many of the first texts as fit."""
    kept = []
    for text in texts:
        if (room := room - _size(text)) < 0:
            break
        kept.append(text)
    return kept


def _size(text: str) -> int:
    """With the blank line that follows it."""
    return len(text.encode(errors="replace")) + 2
