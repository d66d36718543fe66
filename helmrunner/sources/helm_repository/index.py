"""Chooses a chart from a Helm repository's index."""

import asyncio
import difflib
import marshal
import math
import os
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, cast

import orjson

from helmrunner.concurrency.lru import LRU
from helmrunner.formats import semver
from helmrunner.sources import errors
from helmrunner.sources.helm_repository import index_parser
from helmrunner.tools import process

_THREAD_MAX_BYTES = 256 * 2**10
"""An index up to this size is parsed in a thread, which is faster than starting a process."""
_PARSE_TIMEOUT_SECONDS = 300
_MAX_LISTED = 10
_FRACTION = re.compile(r"\.[0-9]+")


class Entry(NamedTuple):
    version: str
    url: str
    digest: str
    """Empty if the index gives none."""


class Index:
    """Keeps only what is needed to find a chart, compressed: a few percent of the file."""

    def __init__(self, packed: index_parser.Packed) -> None:
        self._packed = packed
        self._chosen: LRU[Entry] = LRU(2000)
        self.identity = object()
        """Stands for this index in the keys of a cache, without keeping it in memory."""
        self.size = sum(len(rows) + len(name) + 150 for name, rows in packed.items())

    @classmethod
    async def read(cls, path: Path) -> "Index":
        try:
            if path.stat().st_size <= _THREAD_MAX_BYTES:
                return cls(await asyncio.to_thread(index_parser.parse, path))
            return cls(await _parse_in_process(path))
        except (index_parser.InvalidIndex, process.ProcessError, OSError) as error:
            message = f"cannot read the index: {error}"
            raise errors.SourceError(errors.INDEXATION_FAILED, message) from None

    async def choose(self, name: str, wanted: str) -> Entry:
        """The entry with exactly that version, else the highest and latest within the range."""
        if (entry := self._chosen.get((name, wanted))) is None:
            entry = await asyncio.to_thread(self._choose, name, wanted)
            self._chosen.put((name, wanted), entry)
        return entry

    def entries(self, name: str) -> list[Entry]:
        return [Entry(*row[:3]) for row in self._rows(name)]

    def deprecations(self, name: str) -> dict[str, bool]:
        """Each of the chart's versions, and whether it is marked as deprecated."""
        return {row[0]: bool(row[4:]) for row in self._rows(name)}

    def _rows(self, name: str) -> list[list[str]]:
        return orjson.loads(zlib.decompress(self._packed[name])) if name in self._packed else []

    def _choose(self, name: str, wanted: str) -> Entry:
        rows = self._rows(name)
        if not rows:
            similar = difflib.get_close_matches(name, self._packed, _MAX_LISTED)
            names = _listing([*dict.fromkeys([*similar, *self._packed])])
            raise _invalid_reference(f"no chart named '{name}'; the repository has {names}")
        version = choose_version(name, (row[0] for row in rows), wanted)
        if version == wanted:
            return next(Entry(*row[:3]) for row in rows if row[0] == version)
        # Build metadata does not count in a comparison. Of entries created at the same moment,
        # Flux takes the one that is listed last.
        highest = semver.Version.parse(version)
        tied = [row for row in reversed(rows) if semver.parsed(row[0]) == highest]
        return Entry(*max(tied, key=_created)[:3])


def choose_version(name: str, published: Iterable[str], wanted: str) -> str:
    """Raises an error that lists the published versions when none fits."""
    valid = {text: parsed for text in published if (parsed := semver.parsed(text))}
    candidates = sorted(valid, key=valid.__getitem__, reverse=True)
    if wanted in candidates:
        return wanted
    action = f"cannot choose a version of '{name}'"
    with errors.wrap(ValueError, errors.INVALID_CHART_REFERENCE, action, retryable=False):
        version = semver.newest(candidates, wanted or "*")
    if version is None:
        raise _invalid_reference(
            f"no '{name}' chart with version matching '{wanted or '*'}' found; "
            f"the repository has {_listing(candidates)}"
        )
    return version


def _created(row: list[str]) -> tuple[float, float]:
    """Seconds and their fraction, as `helm repo index` writes times only nanoseconds apart."""
    text = "".join(row[3:4]).upper()
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", text))
    except ValueError:
        return -math.inf, 0
    fraction = _FRACTION.search(text)
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds, float(fraction[0]) if fraction else 0


def _listing(items: Sequence[str]) -> str:
    listed = ", ".join(item[:100] for item in items[:_MAX_LISTED]) or "none"
    rest = len(items) - _MAX_LISTED
    return f"{listed} and {rest} more" if rest > 0 else listed


def _invalid_reference(message: str) -> errors.SourceError:
    return errors.SourceError(errors.INVALID_CHART_REFERENCE, message, retryable=False)


async def _parse_in_process(path: Path) -> index_parser.Packed:
    command: list[str | Path] = [sys.executable, "-P", index_parser.__file__, path]
    try:
        async with asyncio.timeout(_PARSE_TIMEOUT_SECONDS):
            finished = await process.run(command, environment=os.environ)
    except TimeoutError:
        raise index_parser.InvalidIndex(f"parsing took over {_PARSE_TIMEOUT_SECONDS}s") from None
    if finished.returncode:
        lines = finished.stderr.decode(errors="replace").splitlines()
        cause = lines[-1] if lines else f"the parser ended with status {finished.returncode}"
        raise index_parser.InvalidIndex(cause)
    return cast(index_parser.Packed, marshal.loads(finished.stdout))
