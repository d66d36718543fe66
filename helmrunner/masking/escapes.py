"""Unescapes a text, so that a secret is found however a program has escaped it."""

import bisect
import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_MAX_DEPTH = 3
"""Levels of backslashes, as in a JSON log line that quotes an error that quotes JSON."""
_HEX = "[0-9a-fA-F]"
_BACKSLASH = re.compile(
    rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u{_HEX}{{4}}|\\U000{_HEX}{{5}}"
    rf"|\\x[c-fC-F]{_HEX}(?:\\x[89abAB]{_HEX}){{1,3}}|\\x{_HEX}{{2}}|\\."
)
_CONTROLS = dict(zip("0abefnrtv", "\0\a\b\x1b\f\n\r\t\v", strict=True))
_PERCENT = re.compile(rf"%[0-7]{_HEX}|%[c-fC-F]{_HEX}(?:%[89abAB]{_HEX}){{1,3}}")
# A quote in a shell or in YAML, a space at which YAML folds a long line, and HTML's entities.
_OTHER = re.compile(rf"""'\\''|'"'"'|''|\n *|&(?:amp|lt|gt|quot|apos|#\d{{2,3}}|#x{_HEX}{{2}});""")


@dataclass(frozen=True)
class Unescaped:
    text: str
    outer: "Unescaped | None" = None
    ends: list[int] = field(default_factory=list)
    """Where each escape ends, here and in `outer`."""
    outer_ends: list[int] = field(default_factory=list)

    def origin(self, position: int) -> int:
        """The position in the original text that corresponds to `position` in this one."""
        if self.outer is None:
            return position
        if passed := bisect.bisect_right(self.ends, position):
            position += self.outer_ends[passed - 1] - self.ends[passed - 1]
        return self.outer.origin(position)

    def without(self, escape: re.Pattern[str], meaning: Callable[[str], str]) -> "Unescaped | None":
        """The text with this kind of escape undone, or None if it has none."""
        parts, ends, outer_ends, done, length = [], [], [], 0, 0
        for match in escape.finditer(self.text):
            parts.append(self.text[done : match.start()] + meaning(match[0]))
            done, length = match.end(), length + len(parts[-1])
            ends.append(length)
            outer_ends.append(done)
        if not parts:
            return None
        return Unescaped("".join([*parts, self.text[done:]]), self, ends, outer_ends)


def undone(text: str) -> Iterator[Unescaped]:
    """The text with one kind of escape undone at a time: a password may look like another kind."""
    level: Unescaped | None = Unescaped(text)
    for depth in range(_MAX_DEPTH + 1):
        if level is None:
            return
        if depth:
            yield level
        yield from filter(None, (level.without(_PERCENT, _bytes), level.without(_OTHER, _other)))
        level = level.without(_BACKSLASH, _backslash)


def _backslash(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    if escape[1] == "x":
        return _bytes(escape)
    digits = bytes.fromhex(escape.lower().replace("\\u", ""))
    return digits.decode("utf-16-be" if escape[1] == "u" else "utf-32-be", errors="replace")


def _bytes(escape: str) -> str:
    """Decodes hex escapes. `\\xe9` is a character in YAML, and a byte in Go or a URL."""
    data = bytes.fromhex(escape.replace("\\x", "").replace("%", ""))
    return chr(data[0]) if len(data) == 1 else data.decode(errors="replace")


def _other(escape: str) -> str:
    return {"'": "'", "\n": " "}.get(escape[0]) or html.unescape(escape)
