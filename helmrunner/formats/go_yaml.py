"""Values byte for byte as Flux writes them with go-yaml v2, for the config digest.

libyaml's emitter is close, but differs in details and between its own versions.
"""

import calendar
import json
import re
from collections.abc import Mapping
from typing import Any

from helmrunner.formats import go_json, yaml_scalars

_WIDTH = 80
_MAX_SIMPLE_KEY_BYTES = 128

_BREAKS = "\n\r\x85\u2028\u2029"
_BREAK = re.compile(f"[{_BREAKS}]")
_UNPRINTABLE = "[^\n -~\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]"
_NEEDS_ESCAPES = re.compile(f"{_UNPRINTABLE}| [{_BREAKS}]")
_BREAK_THEN_SPACE = re.compile(f"[{_BREAKS}] ")
_LINE_START = re.compile(f"(?<=[{_BREAKS}])(?=[^{_BREAKS}])")
_NOT_PLAIN = re.compile(
    rf"""\A(?:---|\.\.\.|[ #,\[\]{{}}&*!|>'"%@`]|[-?](?: |\Z))|: | #|[: ]\Z|[{_BREAKS}]"""
)
_ESCAPED = re.compile(f'{_UNPRINTABLE}|[{_BREAKS}"\\\\]')
_ESCAPES = dict(zip('\0\a\b\t\n\v\f\r\x1b"\\\x85\xa0\u2028\u2029', '0abtnvfre"\\N_LP', strict=True))
_LONE_SPACE = re.compile(r"(?<=[^ ]) (?=[^ ])")
_FIRST_SPACE = re.compile(r"(?<=[^ ]) (?=.)")
_BASE_60 = re.compile(r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?")
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5]?[0-9]:[0-5]?[0-9](?:[.,][0-9]+)?"
_ZONE = r"(?:Z|[-+](?:[01][0-9]|2[0-4]):(?:[0-5][0-9]|60))"
_TIMESTAMP = re.compile(
    rf"([0-9]{{4}})-(0?[1-9]|1[0-2])-([0-9]{{1,2}})(?:[Tt]{_CLOCK}{_ZONE}| +{_CLOCK})?"
)


def encode(values: Mapping[str, Any]) -> bytes:
    writer = _Writer()
    writer.node(values, indent=0)
    writer.start_line(0)
    return "".join(writer.parts).encode()


class _Writer:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self._column = 0

    def start_line(self, indent: int) -> None:
        # A literal block may have ended its own line.
        self.parts.append(("\n" if self._column else "") + " " * indent)
        self._column = indent

    def node(self, value: Any, *, indent: int) -> None:
        """Write a value at the cursor; `indent` is where its further lines start."""
        if isinstance(value, str):
            self._string(go_json.valid_unicode(value), indent=indent)
        elif not _is_block(value):
            self._write(_token(value))
        elif isinstance(value, Mapping):
            for index, key in enumerate(sorted(value, key=go_json.valid_unicode)):
                if index:
                    self.start_line(indent)
                self._entry(go_json.valid_unicode(key), value[key], indent=indent)
        else:
            for index, item in enumerate(value):
                if index:
                    self.start_line(indent)
                self._write("- ")
                self.node(item, indent=indent + 2)

    def _entry(self, key: str, value: Any, *, indent: int) -> None:
        inner = indent + 2
        if _BREAK.search(key) or len(key.encode()) > _MAX_SIMPLE_KEY_BYTES:
            self._write("? ")
            self._string(key, indent=inner)
            self.start_line(indent)
            self._write(": ")
        else:
            self._string(key, indent=inner, fold=False)
            if _is_block(value):
                self._write(":")
                inner = inner if isinstance(value, Mapping) else indent
                self.start_line(inner)
            else:
                self._write(": ")
        self.node(value, indent=inner)

    def _string(self, text: str, *, indent: int, fold: bool = True) -> None:
        multiline = "\n" in text
        needs_escapes = _NEEDS_ESCAPES.search(text) or (multiline and text.endswith(" "))
        if multiline and not needs_escapes:
            self._literal(text, indent=indent)
            return
        quote = ""
        if needs_escapes or _reads_as_another_type(text) or _BREAK_THEN_SPACE.search(text):
            # go-yaml looks for a byte order mark at the start of the string, for every character.
            escaped = re.compile(".", re.DOTALL) if text.startswith("\ufeff") else _ESCAPED
            quote, text = '"', escaped.sub(_escape, text)
        elif _NOT_PLAIN.search(text):
            quote, text = "'", text.replace("'", "''")
        self._write(quote)
        if fold:
            for index, line in enumerate(_LINE_START.split(text)):
                if index:
                    self.start_line(indent)
                self._fold(line, _FIRST_SPACE if quote == '"' else _LONE_SPACE, indent=indent)
                if line.endswith(tuple(_BREAKS)):
                    self._column = 0
        else:
            self._write(text)
        self._write(quote)

    def _fold(self, text: str, gap: re.Pattern[str], *, indent: int) -> None:
        """Break the line at each first gap past the page's width."""
        start = 0
        while match := gap.search(text, start + max(0, _WIDTH + 1 - self._column)):
            self._write(text[start : match.start()])
            self.start_line(indent)
            start = match.end()
            if text[start] == " ":
                self._write("\\")
        self._write(text[start:])

    def _literal(self, text: str, *, indent: int) -> None:
        trailing_breaks = len(text) - len(text.rstrip(_BREAKS))
        keeps = trailing_breaks > 1 or text == "\n"
        chomping = "+" * keeps if trailing_breaks else "-"
        hint = "2" if text[0] in " " + _BREAKS else ""
        self._write(f"|{hint}{chomping}" + _LINE_START.sub(" " * indent, "\n" + text))
        if trailing_breaks:
            self._column = 0

    def _write(self, text: str) -> None:
        self.parts.append(text)
        self._column += len(text)


def _is_block(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) and len(value) > 0


def _token(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        number = go_json.float64(value)
        if number.is_integer() and -(2**63) <= number < 2**64:
            return str(int(number))
        return yaml_scalars.format_float(number)
    if isinstance(value, Mapping | list | tuple):
        return "{}" if isinstance(value, Mapping) else "[]"
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _reads_as_another_type(text: str) -> bool:
    if not isinstance(yaml_scalars.resolve(text), str) or _BASE_60.fullmatch(text):
        return True
    if not (match := _TIMESTAMP.fullmatch(text)):
        return False
    year, month, day = map(int, match.groups())
    return 1 <= day <= calendar.monthrange(year, month)[1]


def _escape(match: re.Match[str]) -> str:
    if match[0] in _ESCAPES:
        return "\\" + _ESCAPES[match[0]]
    code = ord(match[0])
    if code <= 0xFF:
        return f"\\x{code:02X}"
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"
