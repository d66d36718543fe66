"""A chart without its templates, on which Helm can decide which subcharts are enabled."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from helmrunner.formats import yaml
from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart, Files

_KEPT = ("Chart.yaml", "values.yaml", "requirements.yaml")


@contextlib.asynccontextmanager
async def packed(chart: Chart, files: Files, added: Files) -> AsyncIterator[Path]:
    """A temporary archive. `files` are the chart's flattened files."""
    skeleton = {name: data for name, data in files.items() if charts.own_path(name) in _KEPT}
    metadata = {key: value for key, value in chart.metadata.items() if key != "kubeVersion"}
    skeleton |= {"Chart.yaml": yaml.dump(metadata).encode(), **added}
    if chart.lacks_dependencies:
        skeleton = await asyncio.to_thread(charts.with_placeholders, skeleton)
    with tempfile.TemporaryDirectory(prefix="helmrunner-skeleton-") as directory:
        archive = Path(directory, "chart.tgz")
        archive.write_bytes(await asyncio.to_thread(charts.pack, chart.name, skeleton))
        yield archive
