"""Finds out which values have an effect, by changing many of them in one render."""

import asyncio
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helmrunner.concurrency.tasks import run_all
from helmrunner.helm.chart.templates.reads import Access
from helmrunner.helm.command import HelmKilled
from helmrunner.helm.dry_run import probe
from helmrunner.helm.dry_run.probe import Probe
from helmrunner.helm.dry_run.render import DryRun
from helmrunner.helm.errors import ActionAborted
from helmrunner.masking import search
from helmrunner.preview.findings.values.chart_values import ChartValues
from helmrunner.release.values import Values, paths
from helmrunner.release.values.paths import ValuePath

MAX_RENDERS = 60
"""For each chart."""
_AT_ONCE = 2
_MARKING_SPLITS = 2
_FIRST_MARKER = 41_001  # It is a valid port.
_MARKER = re.compile(r"(?<![0-9a-fA-F])[0-9]{5,6}(?![0-9])")
# A checksum of all values changes with each of them, also with one that nothing else reads.
_CHECKSUM = re.compile(r"(?im)^.{0,80}(?:checksum|hash).{0,80}: \"?[0-9a-f]{40,}\"?$")
_STRUCTURED = re.compile(r"\n|\{\{|: ")

Group = tuple[ValuePath, ...]
"""Values that are judged together."""
Places = dict[ValuePath, set[str]]
"""For each value, the lines that it was printed in."""


class Unchecked(Exception):
    """The check cannot be made. The message says why, and quotes no value."""


@dataclass
class Verdicts:
    effective: list[Group] = field(default_factory=list)
    ineffective: list[Group] = field(default_factory=list)
    undecided: list[Group] = field(default_factory=list)
    """The renders ran out before these were settled."""


class _OutOfRenders(Exception):
    pass


class Prober:
    def __init__(self, chart: ChartValues, probe_: Probe, values: Values, baseline: str) -> None:
        self.chart = chart
        self.values = values
        self._probe = probe_
        self._baseline = baseline
        self._lines = frozenset(baseline.splitlines())
        self._taken = frozenset(_MARKER.findall(baseline))
        self._renders = 1
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._is_repeatable = False

    @classmethod
    async def start(
        cls, chart: ChartValues, values: Values, dry_runs: Sequence[DryRun], archive: Path
    ) -> "Prober":
        """Uses the first of the dry runs with which the chart renders. Raises Unchecked."""
        data = await asyncio.to_thread(probe.repeatable_values, values.data)
        values = Values(data, integers=values.integers)
        for dry_run in dry_runs:
            copy = await Probe.of(dry_run, chart.files, archive)
            if (baseline := await _text(copy, values)) is not None:
                return await asyncio.to_thread(cls, chart, copy, values, baseline)
        raise Unchecked(f"chart {chart.title} does not render with these values")

    def can_mark(self, path: ValuePath) -> bool:
        """Whether a marker in place of the value is likely to change nothing else."""
        value = self._current(path)
        is_text = isinstance(value, str) and not _STRUCTURED.search(value)
        is_plain = is_text or type(value) in (int, float) or value is None
        return is_plain and not self.chart.reads.has(path, Access.TESTED)

    async def places(self, wanted: Iterable[ValuePath]) -> Places:
        """Where each value is printed. One that could not be marked is left out."""
        markable = await asyncio.to_thread(list, filter(self.can_mark, wanted))
        return await self._places(markable, _MARKING_SPLITS)

    async def _places(self, wanted: Sequence[ValuePath], splits: int) -> Places:
        if not wanted or self._renders >= MAX_RENDERS // 2:
            return {}
        edits, markers = await asyncio.to_thread(self._changes, wanted)
        if (text := await self._render(edits)) is not None:
            found = await asyncio.to_thread(self._find, text, markers)
            return {path: found.get(path, set()) for path in wanted}
        if not splits or len(wanted) == 1:
            return {}
        middle = len(wanted) // 2
        first = await self._places(wanted[:middle], splits - 1)
        return first | await self._places(wanted[middle:], splits - 1)

    async def judge(self, groups: Sequence[Group], likely: Sequence[Group] = ()) -> Verdicts:
        """A group is ineffective if neither changing nor removing its values changes the render.

        The `groups` share a render, which is split until the effective ones are found. Those that
        are `likely` to be effective get one each.
        """
        verdicts = Verdicts()

        async def settle(batch: Sequence[Group]) -> None:
            try:
                printed = await self._effect([path for group in batch for path in group])
            except _OutOfRenders:
                verdicts.undecided += batch
                return
            if printed is None:
                verdicts.ineffective += batch
            elif len(batch) == 1:
                verdicts.effective += batch
            elif printed:
                verdicts.effective += [each for each in batch if not printed.isdisjoint(each)]
                await run_all(settle, filter(None, [[e for e in batch if printed.isdisjoint(e)]]))
            else:
                await run_all(settle, [batch[: len(batch) // 2], batch[len(batch) // 2 :]])

        alone = [[each] for each in likely[:MAX_RENDERS]]
        await run_all(settle, filter(None, [groups, *alone, likely[MAX_RENDERS:]]), _AT_ONCE)
        return verdicts

    async def _effect(self, wanted: Sequence[ValuePath]) -> set[ValuePath] | None:
        """None if the values have no effect. Otherwise those that were seen to be printed."""
        edits, markers = await asyncio.to_thread(self._changes, wanted)
        text = await self._render(edits)
        if text == self._baseline and not all(isinstance(e, bool) for e in edits.values()):
            # A template may ask only whether a value is set.
            text = await self._render(dict.fromkeys(wanted, paths.ABSENT))
        if text == self._baseline:
            return None
        if text is None:
            return set()  # Only a value that is read can make a template fail.
        if not (printed := await asyncio.to_thread(self._find, text, markers)):
            await self._check_repeatable()
        return set(printed)

    async def _check_repeatable(self) -> None:
        if not self._is_repeatable:
            self._is_repeatable = True
            if await self._render({}) != self._baseline:
                raise Unchecked(f"chart {self.chart.title} renders differently each time")

    async def _render(self, edits: Mapping[ValuePath, Any]) -> str | None:
        if edits and self._renders >= MAX_RENDERS:
            raise _OutOfRenders
        self._renders += 1
        async with self._slots:
            return await _text(self._probe, await asyncio.to_thread(self._edited, edits))

    def _edited(self, edits: Mapping[ValuePath, Any]) -> Values:
        changed = set(map(paths.spelt, edits)) if self.values.integers else set()
        kept = (each for each in self.values.integers if each.rpartition("=")[0] not in changed)
        return Values(paths.edited(self.values.data, edits), integers=tuple(kept))

    def _current(self, path: ValuePath) -> Any:
        for values in self.values.data, self.chart.defaults:
            if (value := paths.get(values, path)) is not paths.ABSENT:
                return value
        return None

    def _changes(
        self, wanted: Iterable[ValuePath]
    ) -> tuple[dict[ValuePath, Any], dict[str, ValuePath]]:
        """Another value of the same type for each path, and the paths by their markers."""
        edits, markers = {}, {}
        free = (n for n in itertools.count(_FIRST_MARKER) if str(n) not in self._taken)
        for path, marker in zip(wanted, free, strict=False):
            value = self._current(path)
            is_number = type(value) in (int, float)
            if is_number and self.chart.reads.has(path, Access.TESTED):
                edits[path] = value + 1  # It may be the length of a loop.
            else:
                edits[path], markers[str(marker)] = _marked(value, marker), path
        return edits, markers

    def _find(self, text: str, markers: Mapping[str, ValuePath]) -> Places:
        found: Places = {}
        for place, line in _new_lines(text, self._lines):
            for marker in _MARKER.findall(line):
                if marker in markers:
                    found.setdefault(markers[marker], set()).add(place)
        return found


async def _text(copy: Probe, values: Values) -> str | None:
    """None if the chart does not render. Helm's error is dropped, as it may quote a value."""
    try:
        return await asyncio.to_thread(_CHECKSUM.sub, "", await copy.render(values))
    except HelmKilled as error:
        raise Unchecked(str(error)) from None
    except ActionAborted:
        return None


def _marked(value: Any, marker: int) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return marker
    if isinstance(value, str) and value.isdecimal():
        return str(marker)
    text = f"hr{marker}"
    return {text: text} if isinstance(value, dict) else [text] if isinstance(value, list) else text


def _new_lines(text: str, old: frozenset[str]) -> Iterator[tuple[str, str]]:
    """Each changed line with its base64 decoded, after a name for its place in any version."""
    kind = previous = ""
    above: list[tuple[int, str]] = []
    for line in filter(str.strip, text.splitlines()):
        kind = line if line.startswith("kind:") else kind
        content = line.lstrip(" -")
        indent = len(line) - len(content)
        while above and above[-1][0] >= indent:
            above.pop()
        if line not in old:
            key = re.split(r"[:=]", content, maxsplit=1)[0].strip("\"'")
            # The line before names an environment variable.
            parent = previous if key == "value" else above[-1][1] if above else ""
            plain = " ".join([line, *(decoded for *_, decoded in search.decoded(line))])
            yield _MARKER.sub("", f"{kind} {parent} {key}"), plain
        above.append((indent, previous := content))
