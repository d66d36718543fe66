"""Finds the values that have an effect in one chart, and none in the next."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from helmrunner.helm.chart import Files, absent_dependencies
from helmrunner.helm.chart.templates.reads import Access, Use
from helmrunner.preview.findings.values import subtrees
from helmrunner.preview.findings.values.chart_values import ChartValues
from helmrunner.preview.findings.values.check import OUT_OF_RENDERS, Check
from helmrunner.preview.findings.values.prober import Group, Places, Prober, Unchecked
from helmrunner.preview.findings.values.subtrees import Subtree
from helmrunner.preview.findings.values.suggestions import Suggestions
from helmrunner.release.values import Values, compose, paths
from helmrunner.release.values.paths import ValuePath

_MAX_CANDIDATES = 2000
_DESCRIPTIONS = ("Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json", "README.md")


@dataclass(frozen=True, repr=False)
class OldChart:
    files: Files
    """Flattened."""
    values: Values = field(default_factory=Values)
    """What it was rendered with."""
    why_partial: str = ""
    """If its subcharts could not be had, why. It then has those of the new chart."""
    unknown_keys: frozenset[str] = frozenset()
    """The keys whose values those subcharts got."""


async def find(check: Check, files: Files, was: OldChart) -> None:
    """Both charts get the new values, so that only the change of the chart counts."""
    if await asyncio.to_thread(_is_same, was.files, files) and not was.why_partial:
        return
    leaves = await asyncio.to_thread(check.leaves)
    # NOTES.txt does not count: a value that only a notice of its removal reads is lost.
    chart = await asyncio.to_thread(ChartValues.of, files, check.values.data, notes=False)
    old_chart = await asyncio.to_thread(ChartValues.of, was.files, check.values.data, notes=False)
    comparison = _Comparison(check, await check.prober(chart), old_chart, was, leaves)
    await comparison.run()


def _is_same(old: Files, new: Files) -> bool:
    """Whether both charts must use values alike, though they may be packaged differently."""

    def content(files: Files) -> tuple[object, ...]:
        metadata = absent_dependencies.mapping(files.get("Chart.yaml", b""))
        own = {name: data for name, data in files.items() if name not in _DESCRIPTIONS}
        return own, metadata.get("dependencies") or None

    def defaults(files: Files) -> object:
        return absent_dependencies.mapping(files.get("values.yaml", b""))

    return old == new or (content(old) == content(new) and defaults(old) == defaults(new))


@dataclass
class _Comparison:
    check: Check
    new: Prober
    old_chart: ChartValues
    was: OldChart
    leaves: list[ValuePath]

    async def run(self) -> None:
        unread, doubtful = await self._suspects()
        if not (unread or doubtful):
            return
        old = await self._old_prober()
        places = await old.places([*unread, *doubtful])
        suspects = [*unread, *(path for path in doubtful if places.get(path))]
        now = await self.new.judge([(path,) for path in suspects])
        found = await self._subtrees({path for (path,) in now.ineffective}, places)
        shown = {each.leaves for each in found if any(map(places.get, each.leaves))}
        before = await old.judge(*await asyncio.to_thread(self._unsettled, found, shown))
        lost = shown.union(before.effective)

        def report() -> None:
            for each in (each for each in found if each.leaves in lost):
                self.check.ignored(each, self._fate(each), "; it has probably become {}.")
            left = [path for group in (*now.undecided, *before.undecided) for path in group]
            if left:
                self.check.unchecked(OUT_OF_RENDERS, left)
            others = (each.path for each in found if each.leaves not in lost)
            if unknown := [path for path in others if path[0] in self.was.unknown_keys]:
                self.check.unchecked(self.was.why_partial, unknown)

        await asyncio.to_thread(report)

    async def _suspects(self) -> tuple[list[ValuePath], list[ValuePath]]:
        """The values that the new chart seems not to read, and those that it did not print."""
        reads, old_reads = self.new.chart.reads, self.old_chart.reads

        def sort() -> tuple[list[ValuePath], list[ValuePath]]:
            unread, markable = [], []
            for path in filter(self._may_be_lost, self.leaves):
                use = reads.use(path)
                if use <= Use.UNKNOWN:
                    unread.append(path)
                elif self.new.can_mark(path):
                    markable.append(path)
                elif use < old_reads.use(path) or self._is_newly_off(path):
                    unread.append(path)
            return unread, markable

        unread, markable = await asyncio.to_thread(sort)
        places = await self.new.places(markable)
        return unread, [path for path, lines in places.items() if not lines]

    def _is_newly_off(self, path: ValuePath) -> bool:
        return bool(self.new.chart.switched_off(path)) and not self.old_chart.switched_off(path)

    def _may_be_lost(self, path: ValuePath) -> bool:
        """False if the user has turned its feature off, or if a probe may not see its effect."""
        chart = self.new.chart
        if not chart.reads.use(path):
            return True
        switch = chart.switched_off(path)
        is_off = switch is not None and paths.get(self.check.values.data, switch) is False
        return not (is_off or chart.reads.has(path, Access.HIDDEN))

    async def _old_prober(self) -> Prober:
        """The old chart may require a value that is gone, or refuse the shape of a new one."""
        new, old = self.check.values, self.was.values
        for values in new, Values(compose.merge(old.data, new.data)):
            with contextlib.suppress(Unchecked):
                return await self.check.prober(self.old_chart, values)
        try:
            return await self.check.prober(self.old_chart, old)
        except Unchecked as error:
            raise Unchecked(self.was.why_partial or str(error)) from None

    def _unsettled(
        self, found: Sequence[Subtree], shown: set[Group]
    ) -> tuple[list[Group], list[Group]]:
        """What the old chart may read but did not print: of features that are off, and the rest."""
        off: list[Group] = []
        others: list[Group] = []
        for group in (each.leaves for each in found if each.leaves not in shown):
            if any(map(self.old_chart.reads.use, group)):
                (off if all(map(self.old_chart.switched_off, group)) else others).append(group)
        return off, others

    async def _subtrees(self, ineffective: set[ValuePath], places: Places) -> list[Subtree]:
        if not ineffective:
            return []
        chart = self.new.chart
        suggestions = await asyncio.to_thread(Suggestions, chart, self.old_chart)
        printed: Places = {}
        if any(map(places.get, ineffective)):
            wanted = filter(self._has_default, suggestions.candidates)
            printed = await self.new.places(itertools.islice(wanted, _MAX_CANDIDATES))

        def guess(path: ValuePath) -> ValuePath | None:
            own = places.get(path, set())
            alike = [other for other, lines in printed.items() if lines & own] if own else []
            is_read = chart.reads.use(path) > Use.UNKNOWN
            return None if is_read and not alike else suggestions.for_moved(path, alike)

        def gather() -> list[Subtree]:
            guesses = {path: guess(path) for path in self.leaves if path in ineffective}
            return subtrees.gather(guesses, self.leaves, self._may_gather)

        return await asyncio.to_thread(gather)

    def _has_default(self, path: ValuePath) -> bool:
        """A marker in place of a missing or null value might turn a feature on."""
        return paths.get(self.new.chart.defaults, path) not in (None, paths.ABSENT)

    def _may_gather(self, path: ValuePath) -> bool:
        chart = self.new.chart
        is_off = chart.switched_off((*path, "")) is not None
        return is_off or chart.reads.use(path) != Use.NAMED or chart.reads.has(path, Access.WHOLE)

    def _fate(self, subtree: Subtree) -> str:
        chart, leaf = self.new.chart, subtree.leaves[0]
        fate = f"loses its effect in chart {chart.title}"
        if chart.reads.use(leaf) and (switch := chart.switched_off(leaf)):
            return f"{fate}, where {self.check.spelt(switch)} is off by default"
        return fate
