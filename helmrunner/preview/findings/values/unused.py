"""Finds the values that a chart has no use for."""

import asyncio

from helmrunner.preview.findings.values import subtrees
from helmrunner.preview.findings.values.chart_values import ChartValues
from helmrunner.preview.findings.values.check import OUT_OF_RENDERS, Check
from helmrunner.preview.findings.values.suggestions import Suggestions
from helmrunner.release.values.paths import ValuePath


async def find(check: Check) -> None:
    files = await asyncio.to_thread(check.dry_run.chart.files)
    chart = await asyncio.to_thread(ChartValues.of, files, check.values.data, notes=True)
    leaves = await asyncio.to_thread(check.leaves)
    if not (suspects := await asyncio.to_thread(list, filter(chart.is_unread, leaves))):
        return
    verdicts = await (await check.prober(chart)).judge([(path,) for path in suspects])

    def report() -> None:
        unused, suggestions = {path for (path,) in verdicts.ineffective}, Suggestions(chart)
        guesses: dict[ValuePath, ValuePath | None] = {
            path: suggestions.for_misspelt(path) for path in suspects if path in unused
        }
        for each in subtrees.gather(guesses, leaves, chart.is_unread):
            check.ignored(each, f"has no effect in chart {chart.title}", "; did you mean {}?")
        if verdicts.undecided:
            check.unchecked(OUT_OF_RENDERS, [path for (path,) in verdicts.undecided])

    await asyncio.to_thread(report)
