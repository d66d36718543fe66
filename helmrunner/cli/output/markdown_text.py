"""Puts any text into Markdown so that it stays text."""

import html
import re
from collections.abc import Sequence

from helmrunner.cli.output.wording import plural

_MESSAGE_CHARACTERS = 1_500


def details(summary: str, language: str, lines: Sequence[str], *, opened: bool = False) -> str:
    body = "\n".join(lines)
    fence = _ticks(body, at_least=3)
    start = f"<details{' open' * opened}><summary>{summary}</summary>"
    return f"{start}\n\n{fence}{language}\n{body}\n{fence}\n\n</details>"


def code(text: str) -> str:
    text = one_line(text)
    ticks = _ticks(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}" if text else ""


def cell(text: str) -> str:
    """A `|` ends a cell even inside backticks, and parsers disagree about escaping it."""
    if "|" not in text:
        return code(text)
    escaped = re.sub(r"[\W_]", lambda match: f"&#{ord(match[0])};", one_line(text))
    return f"<code>{escaped}</code>"


def html_code(text: str) -> str:
    return f"<code>{html.escape(one_line(text))}</code>"


def one_line(text: str) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if (left := len(text) - _MESSAGE_CHARACTERS) > 0:
        # The cause of an error is at its end.
        half = _MESSAGE_CHARACTERS // 2
        return f"{text[:half]} [{plural(left, 'character')} left out] {text[-half:]}"
    return text


def _ticks(text: str, *, at_least: int) -> str:
    """A fence longer than any run of backticks in the text, so that the text cannot close it."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
