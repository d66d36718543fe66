"""Keeps a chart's `values.schema.json` from making Helm read a file or fetch a URL.

Helm validates only a copy that we packed from what we checked, so an archive that it would read
differently from us hides nothing.
"""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart, Files
from helmrunner.helm.chart.linked_schemas import REFUSED, LinkedSchemas, SchemaUrls

Argument = str | Path | Chart

_SKIP = "--skip-schema-validation"
_RENDERING = ("install", "upgrade", "template")


@dataclass
class Guarded:
    arguments: list[str | Path]
    objections: dict[str, str] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    def explain(self, error: str) -> str:
        """Helm's error, in terms of the chart's own references."""
        if found := REFUSED.search(error):
            return self.objections.get(found[0], error)
        for address, url in self.origins.items():
            error = error.replace(address, url)
        return error


@contextlib.asynccontextmanager
async def guard(
    command: Sequence[Argument], urls: SchemaUrls | None = None
) -> AsyncIterator[Guarded]:
    """Replaces a `Chart` in the command by a checked copy. Any other chart is not validated."""
    guarded = Guarded([each.path if isinstance(each, Chart) else each for each in command])
    chart = next((each for each in command if isinstance(each, Chart)), None)
    renders = command[0] in _RENDERING
    validates = _SKIP not in command and chart is not None and chart.has_schema
    if renders and not validates and _SKIP not in command:
        guarded.arguments.insert(1, _SKIP)
    if not (renders and chart and (validates or chart.lacks_dependencies)):
        yield guarded
        return
    with tempfile.TemporaryDirectory(prefix="helmrunner-chart-") as folder:
        schemas, copy = LinkedSchemas(Path(folder), urls), Path(folder, "chart.tgz")
        copy.write_bytes(await _copy(chart, schemas if validates else None))
        guarded.objections, guarded.origins = schemas.objections, schemas.origins()
        guarded.arguments[guarded.arguments.index(chart.path)] = copy
        yield guarded


async def _copy(chart: Chart, schemas: LinkedSchemas | None) -> bytes:
    files = await asyncio.to_thread(_unpack, chart)
    if schemas is None:
        return await asyncio.to_thread(charts.pack, "chart", files, level=0)
    found: dict[str, bytes] = {}
    archive = await asyncio.to_thread(_pack, files, "", found, {})
    if replaced := await schemas.link(found):
        return await asyncio.to_thread(_pack, files, "", {}, replaced)
    return archive


def _unpack(chart: Chart) -> Files:
    files = charts.unpack(chart.path.read_bytes())
    return charts.with_placeholders(files) if chart.lacks_dependencies else files


def _pack(
    files: Files, folder: str, found: dict[str, bytes], replaced: Mapping[str, bytes]
) -> bytes:
    """Packs the chart and its subcharts again, and adds each schema to `found` by its path."""
    packed = dict(files)
    for name, content in files.items():
        if charts.is_packaged_subchart(name):
            inner = f"{folder}{name.removesuffix('.tgz')}/"
            packed[name] = _pack(charts.unpack(content), inner, found, replaced)
        elif charts.is_schema_file(name):
            path = folder + name
            while path in found:  # `charts/x/` may lie beside `charts/x.tgz`.
                path += " (another)"
            found[path] = content
            packed[name] = replaced.get(path, content)
    return charts.pack("chart", packed, level=0)
