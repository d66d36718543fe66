"""Reduces a Helm repository's index to the version, URL, digest and time of each entry.

It reads one entry at a time. Run as a program it writes the result to standard output, which
keeps a large index off the controller's interpreter lock and out of its memory.
"""

import marshal
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import orjson
import yaml

Packed = dict[str, bytes]
"""For each chart name, its `[version, url, digest, created]` rows as compressed JSON.

The row of a deprecated version has a fifth field.
"""

_MAX_DEPTH = 50
_MAX_KEPT_BYTES = 128 * 2**20
_ROW_OVERHEAD = 64
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_TRUE = (True, "true", "True", "TRUE")
_SHA256 = re.compile(r"(?:sha256:)?([0-9a-fA-F]{64})")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_NOT_AN_INDEX = "it is not a Helm repository index (no apiVersion)"


class InvalidIndex(Exception):
    pass


def parse(path: Path) -> Packed:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            return _pack(_Stream(file).charts())
        except yaml.YAMLError as error:
            # Build our own message, because the error's text would quote the content.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            problem = f"invalid YAML{where}: {getattr(error, 'problem', 'unreadable')}"
        file.seek(0)
        if not file.read(1024).lstrip().startswith("{"):
            raise InvalidIndex(problem)
        file.seek(0)
        return _pack(_json_charts(file.read()))


def _json_charts(text: str) -> Iterable[tuple[Any, Any]]:
    """Reads JSON that is not valid YAML, such as JSON with escaped surrogate pairs."""
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidIndex(f"invalid JSON: {error}") from None
    if not document.get("apiVersion"):
        raise InvalidIndex(_NOT_AN_INDEX)
    entries = document.get("entries")
    charts = entries.items() if isinstance(entries, dict) else ()
    return ((name, listed) for name, listed in charts if isinstance(listed, list))


def _pack(charts: Iterable[tuple[Any, Iterable[Any]]]) -> Packed:
    packed: Packed = {}
    budget = _MAX_KEPT_BYTES  # Aliases can make a small file expand without bound.
    for name, entries in charts:
        rows = []
        for entry in entries:
            if row := _row(entry):
                rows.append(row)
            budget -= _ROW_OVERHEAD + sum(map(len, row))
            if budget < 0:
                raise InvalidIndex(f"its entries expand to more than {_MAX_KEPT_BYTES >> 20} MiB")
        if rows and isinstance(name, str):
            packed[name] = zlib.compress(orjson.dumps(rows), 1)
    return packed


def _row(entry: Any) -> tuple[str, ...]:
    """The entry's version, URL, digest and time, or nothing if it is malformed."""
    match entry:
        case {"version": str(version), "urls": [str(url), *_]} if version and url:
            digest, created = entry.get("digest"), entry.get("created")
            found = _SHA256.fullmatch(digest) if isinstance(digest, str) else None
            digest = f"sha256:{found[1].lower()}" if found else ""
            row = version, url, digest, created if isinstance(created, str) else ""
            return (*row, "deprecated") if entry.get("deprecated") in _TRUE else row
    return ()


class _Printable:
    """Replaces control characters, as a single one would make the whole index invalid YAML."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> str:
        return _UNPRINTABLE.sub("?", self._file.read(size))


class _Stream:
    """Walks YAML events. Scalars stay text, so that an unquoted version 1.10 keeps its zero."""

    def __init__(self, file: TextIO) -> None:
        self._next: Any = yaml.CSafeLoader(_Printable(file)).get_event
        self._anchors: dict[str, Any] = {}

    def charts(self) -> Iterator[tuple[Any, Iterable[Any]]]:
        """Each chart's entries must be used up before the next chart is asked for."""
        self._next(), self._next()  # The starts of the stream and of the document.
        if not isinstance(self._next(), yaml.MappingStartEvent):
            raise InvalidIndex(_NOT_AN_INDEX)
        versioned = False
        for key, event in self._pairs(0):
            if key == "entries" and isinstance(event, yaml.MappingStartEvent):
                for name, listed in self._pairs(1):
                    yield name, self._entries(listed)
            elif self._value(event, 1) and key == "apiVersion":
                versioned = True
        if not versioned:
            raise InvalidIndex(_NOT_AN_INDEX)

    def _entries(self, event: Any) -> Iterable[Any]:
        if isinstance(event, yaml.SequenceStartEvent) and not event.anchor:
            return self._items(2)
        value = self._value(event, 2)
        return value if isinstance(value, list) else ()

    def _pairs(self, depth: int) -> Iterator[tuple[Any, Any]]:
        while type(event := self._next()) is not yaml.MappingEndEvent:
            yield self._value(event, depth + 1), self._next()

    def _items(self, depth: int) -> Iterator[Any]:
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            yield self._value(event, depth + 1)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is yaml.ScalarEvent:
            value = None if not event.style and event.value in _NULLS else event.value
        elif kind is yaml.AliasEvent:
            return self._anchors.get(event.anchor)
        elif depth > _MAX_DEPTH:
            raise InvalidIndex(f"it is nested more than {_MAX_DEPTH} deep")
        elif kind is yaml.SequenceStartEvent:
            value = list(self._items(depth))
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping = {}
        for key, event in self._pairs(depth):
            value = self._value(event, depth + 1)
            if key in ("version", "urls", "digest", "created", "deprecated"):
                mapping[key] = value
            elif key == "<<" and isinstance(value, dict):
                mapping = value | mapping
        return mapping


if __name__ == "__main__":
    os.nice(10)
    try:
        sys.stdout.buffer.write(marshal.dumps(parse(Path(sys.argv[1]))))
    except InvalidIndex as invalid:
        sys.exit(str(invalid))
