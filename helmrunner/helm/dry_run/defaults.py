"""Asks Helm which defaults it would store for a chart, without rendering its templates."""

import asyncio

import orjson

from helmrunner.helm.chart import Chart, own_path, skeleton
from helmrunner.helm.command import HelmFailed
from helmrunner.helm.context import RunnerContext
from helmrunner.helm.errors import ActionAborted
from helmrunner.release.values import Values
from helmrunner.release.values.coalesce import StoredChart

_MARKER = b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: marker}\n"


async def of(
    context: RunnerContext, chart: Chart, values: Values, *, only_subcharts: bool = False
) -> StoredChart:
    """`values` decide which subcharts are enabled. Raises ActionAborted and ChartError."""
    files = await asyncio.to_thread(chart.files)
    folders = (n.removesuffix("Chart.yaml") for n in files if own_path(n) == "Chart.yaml")
    # The manifest then names each enabled subchart, as that of a release does.
    added = {f"{folder}templates/marker.yaml": _MARKER for folder in folders}
    added |= {"values.yaml": b""} if only_subcharts else {}
    flags = ["--dry-run=client", "--output=json", "--values=-"]
    async with skeleton.packed(chart, files, added) as archive, context.capacity.slot(None):
        try:
            printed = await context.programs.helm.run(
                ["install", "defaults", archive, *flags], values.as_file()
            )
        except HelmFailed:  # Its message quotes the value that does not fit.
            raise ActionAborted("Helm cannot merge the values with the chart's defaults") from None
    return await asyncio.to_thread(lambda: StoredChart.of(orjson.loads(printed)))
