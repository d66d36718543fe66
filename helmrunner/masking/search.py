"""Finds many strings in a text, in each way that a chart or an error may spell them."""

import base64
import bisect
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from urllib import parse

MIN_SECRET_LENGTH = 4
MIN_VALUE_LENGTH = 8
"""The shortest line or value to mask. Shorter ones are mostly words that a message needs."""

_PIECE = 128
_NEVER_ESCAPED = re.compile(r"[\w.-]*", re.ASCII)
_BASE64 = re.compile(r"\\[nrt]|\\u00[0-9a-f]{2}|%[23][0-9A-F]|([A-Za-z0-9+/]{8,}={0,2})")
_GO_BYTES = re.compile(r"\[((?:\d{1,3} ){3,}+\d{1,3})\]")
_GO_HEX_BYTES = re.compile(r"\{((?:0x[0-9a-f]{1,2}, ){3,}+0x[0-9a-f]{1,2})\}")
_WORD_START = re.compile(r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u[0-9a-f]{4}|%[0-9A-F]{2})\Z")
_LONGEST_ESCAPE = len(r"\u003d")

_MAX_ESCAPE_DEPTH = 3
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


class Strings:
    """A set of strings to search for. Building it and searching both take linear time.

    A long string is cut into pieces, which bounds the work at each position. It also finds what
    is left of a string that a message has cut short.
    """

    def __init__(self, strings: Iterable[str]) -> None:
        self._whole = {piece: each for each in strings if each for piece in _pieces(each)}
        self._head = min([MIN_SECRET_LENGTH, *map(len, self._whole)])
        lengths: dict[str, set[int]] = {}
        for piece in self._whole:
            lengths.setdefault(piece[: self._head], set()).add(len(piece))
        self._lengths = {head: sorted(each, reverse=True) for head, each in lengths.items()}

    def __bool__(self) -> bool:
        return bool(self._whole)

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Start, end and string of each occurrence, from the left and the longest first."""
        lengths, head = self._lengths, self._head
        for start in range(len(text) - head + 1 if lengths else 0):
            for length in lengths.get(text[start : start + head], ()):
                piece = text[start : start + length]
                if len(piece) == length and piece in self._whole:
                    yield start, start + length, self._whole[piece]


def spellings(value: str, shortest: int = MIN_SECRET_LENGTH) -> set[str]:
    stripped = value.strip()
    if len(stripped) < shortest:
        return set()
    forms = {stripped, *encoded(value)}
    if not is_escapable(stripped):
        return forms
    escaped = json.dumps(stripped, ensure_ascii=False)[1:-1]
    by_go = escaped.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")
    once = {escaped, by_go, json.dumps(stripped)[1:-1], repr(stripped)[1:-1]}
    forms |= once | {json.dumps(each, ensure_ascii=False)[1:-1] for each in once}
    forms |= {
        stripped.replace("'", "''"),
        parse.quote(stripped, safe="", errors="replace"),
        parse.quote_plus(stripped, errors="replace"),
    }
    if "\n" in stripped:
        lines = (line.strip() for line in stripped.splitlines())
        forms |= {line for line in lines if len(line) >= MIN_VALUE_LENGTH}
    return forms


def is_escapable(value: str) -> bool:
    return not _NEVER_ESCAPED.fullmatch(value.strip())


def encoded(value: str) -> set[str]:
    return {base64.b64encode(v.encode(errors="replace")).decode() for v in {value, value.strip()}}


def decoded(text: str) -> Iterator[tuple[int, int, str]]:
    """Start, end and content of each run of base64, and of each byte slice as Go prints it."""
    for match in _BASE64.finditer(text):
        if digits := (match[1] or "").rstrip("="):
            usable = digits[:-1] if len(digits) % 4 == 1 else digits
            yield *match.span(), base64.b64decode(usable + "==").decode(errors="replace")
    for match in _GO_BYTES.finditer(text):
        yield *match.span(), bytes(int(n) % 256 for n in match[1].split()).decode(errors="replace")
    for match in _GO_HEX_BYTES.finditer(text):
        yield *match.span(), bytes(int(n, 16) for n in match[1].split(",")).decode(errors="replace")


def is_word(text: str, start: int, end: int) -> bool:
    """Whether the span is a whole word. An escape such as `\\n` ends a word too."""
    before, after = text[max(0, start - _LONGEST_ESCAPE) : start], text[end : end + 1]
    return bool(_WORD_START.search(before)) and not (after.isascii() and after.isalnum())


def _pieces(text: str) -> list[str]:
    if len(text) <= 2 * _PIECE:
        return [text]
    # Pieces overlap by one character, so that their masks join.
    starts = range(0, len(text) - _PIECE, _PIECE - 1)
    return [*(text[start : start + _PIECE] for start in starts), text[-_PIECE:]]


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


def unescaped(text: str) -> Iterator[Unescaped]:
    """The text with one kind of escape undone at a time: a password may look like another kind."""
    level: Unescaped | None = Unescaped(text)
    for depth in range(_MAX_ESCAPE_DEPTH + 1):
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
