"""The grammar of `helm --set`, which `targetPath` uses.

Its oddities are kept, down to which containers are changed in place and which are replaced:
the merged values, and so their digest, depend on them. Errors never quote the input.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from helmrunner.formats import yaml, yaml_scalars
from helmrunner.release.values import ValuesError

MAX_INDEX = 65536
MAX_DOTS = 30
MAX_LIST_GROWTH = 1_000_000
"""The list items that one assignment may add, since a few characters can ask for very many."""

_WORDS = {"true": True, "false": False, "null": None, "0": 0}
_INTEGER = re.compile(r"([-+]?)0*([0-9]{1,19})")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SYNTAX = re.compile(r"[\\.,=\[\]{}]")
_NO_VALUE = "a key has no value, as happens after an unescaped comma"


def _token(stops: str) -> re.Pattern[str]:
    return re.compile(rf"((?:[^\\{re.escape(stops)}]++|\\.)*+)\\?(.?)", re.DOTALL)


_KEY, _INDEX, _AFTER_INDEX = _token("=[,."), _token("]"), _token("[.=")
_SCALAR, _ITEM = _token(","), _token(",}")


def escape(text: str) -> str:
    """The spelling of a key or a value that is read back unchanged."""
    return _SYNTAX.sub(r"\\\g<0>", text)


def typed(text: str) -> str | int | None:
    """An unquoted value. Unlike in YAML, `1.5`, `010` and `yes` are strings."""
    if (word := text.casefold()) in _WORDS:
        return _WORDS[word]
    match = None if text.startswith("0") else _INTEGER.fullmatch(text)
    if match and (number := int(match[1] + match[2])) in yaml_scalars.INT64:
        return number
    return text


def assign(
    data: dict[str, Any], path: str, text: str, *, convert: Callable[[str], Any] = typed
) -> list[str]:
    """Applies `path=text` to `data`, in place. Returns the keys and values read from `text`."""
    parser = _Parser(path, text, convert)
    with contextlib.suppress(_End):
        while True:
            parser.key(data, dots=0, depth=0)
    return parser.pieces


class _End(Exception):
    """The input has run out, at a place where Helm does not mind."""


class _Parser:
    def __init__(self, path: str, text: str, convert: Callable[[str], Any]) -> None:
        self.pieces: list[str] = []
        self._line = f"{path}={text}"
        self._path_length = len(path)
        self._convert = convert
        self._position = 0
        self._growth = 0

    def key(self, data: dict[str, Any], *, dots: int, depth: int) -> None:
        name, stop = self._read(_KEY)
        if not stop and not name:
            raise _End
        if stop == "=":
            ended = self._position == len(self._line)
            _put(data, name, self._value())
            if ended:
                raise _End
        elif stop == "[":
            index = self._index()
            items = _expect(data.get(name, []), list)
            try:
                items = self._item(items, index, dots=dots, depth=depth + 1)
            finally:
                _put(data, name, items)
        elif stop == ".":
            if dots >= MAX_DOTS:
                raise ValuesError(f"a path has more than {MAX_DOTS} dots")
            inner = _expect(data.get(name, {}), dict)
            try:
                self.key(inner, dots=dots + 1, depth=depth + 1)
            finally:
                if inner:
                    _put(data, name, inner)
            if not inner:
                raise ValuesError("a path ends in a dot")
        else:
            raise ValuesError(_NO_VALUE)

    def _item(self, items: list[Any], index: int, *, dots: int, depth: int) -> list[Any]:
        """Returns `items`, or a longer copy if the index lies beyond its end."""
        if index < 0:
            raise ValuesError("a list index is negative")
        if depth >= yaml.MAX_DEPTH:
            raise ValuesError(f"a path is more than {yaml.MAX_DEPTH} levels deep")
        extra, stop = self._read(_AFTER_INDEX)
        if extra:
            raise ValuesError("a list index is followed by something other than '.', '[' or '='")
        if not stop:
            raise _End
        item = items[index] if index < len(items) else None
        if stop == "=":
            item = self._value()
        elif stop == "[":
            inner_index = self._index()
            inner = [] if item is None else _expect(item, list)
            item = self._item(inner, inner_index, dots=dots, depth=depth + 1)
        else:
            if not isinstance(item, dict):
                item = {}
                if index < len(items):
                    items[index] = item
            self.key(item, dots=dots, depth=depth + 1)
        items = self._reaching(items, index)
        items[index] = item
        return items

    def _reaching(self, items: list[Any], index: int) -> list[Any]:
        if index > MAX_INDEX:
            raise ValuesError(f"a list index is greater than {MAX_INDEX}")
        if index < len(items):
            return items
        missing = index + 1 - len(items)
        self._growth += missing
        if self._growth > MAX_LIST_GROWTH:
            raise ValuesError(f"its list indexes ask for more than {MAX_LIST_GROWTH} items")
        return items + [None] * missing

    def _index(self) -> int:
        text, stop = self._read(_INDEX)
        if not stop:
            raise _End
        match = _INTEGER.fullmatch(text)
        if not match or (index := int(match[1] + match[2])) not in yaml_scalars.INT64:
            raise ValuesError("a list index is not a number")
        return index

    def _value(self) -> Any:
        if not self._skip("{"):
            return self._convert(self._read(_SCALAR)[0])
        items, stop = [], ","
        while stop == ",":
            text, stop = self._read(_ITEM)
            items.append(self._convert(text))
        if not stop:
            raise ValuesError("a list that starts with '{' does not end with '}'")
        self._skip(",")
        return items

    def _skip(self, character: str) -> bool:
        found = self._line.startswith(character, self._position)
        self._position += found
        return found

    def _read(self, token: re.Pattern[str]) -> tuple[str, str]:
        """The unescaped text up to a stop, and that stop, which is empty at the end."""
        match = token.match(self._line, self._position)
        assert match  # Every part of the pattern may be empty.
        self._position = match.end()
        text = _ESCAPE.sub(r"\1", match[1])
        if match.end(1) > self._path_length:
            self.pieces.append(text)
        return text, match[2]


def _put(data: dict[str, Any], name: str, value: Any) -> None:
    if name:
        data[name] = value


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        wanted = "map" if kind is dict else "list"
        raise ValuesError(f"the path needs a {wanted} where the values hold something else")
    return value
