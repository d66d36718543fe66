"""Keeps a chart's `values.schema.json` from making Helm read a file or fetch a URL.

Helm validates only a copy that we packed from what we checked, so an archive that it would read
differently from us hides nothing. A schema that leads outside is replaced by one that cannot be
compiled: that fails the action only if Helm gets to it, and not for a disabled subchart.
"""

import asyncio
import contextlib
import json
import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from helmrunner.helm import chart as charts
from helmrunner.helm.chart import Chart, Files
from helmrunner.release.values import schema_refs

Argument = str | Path | Chart

_SKIP = "--skip-schema-validation"
_RENDERING = ("install", "upgrade", "template")
_REFUSED = re.compile(r"helmrunner-refused:\d+")
_QUOTED_CHARACTERS = 200


@dataclass
class Guarded:
    arguments: list[str | Path]
    objections: dict[str, str] = field(default_factory=dict)
    """Why each schema was refused, by the reference that replaced it."""

    def explain(self, error: str) -> str:
        found = _REFUSED.search(error)
        return self.objections.get(found[0], error) if found else error


@contextlib.asynccontextmanager
async def guard(command: Sequence[Argument]) -> AsyncIterator[Guarded]:
    """Replaces a `Chart` in the command by a checked copy. Any other chart is not validated."""
    guarded = Guarded([each.path if isinstance(each, Chart) else each for each in command])
    chart = next((each for each in command if isinstance(each, Chart)), None)
    renders = command[0] in _RENDERING
    validates = _SKIP not in command and chart is not None and chart.has_schema
    if renders and not validates and _SKIP not in command:
        guarded.arguments.insert(1, _SKIP)
    if not (renders and chart and (validates or chart.lacks_dependencies)):
        yield guarded
    else:
        archive = await asyncio.to_thread(_copy, chart, guarded.objections if validates else None)
        with tempfile.NamedTemporaryFile(prefix="helmrunner-chart-", suffix=".tgz") as copy:
            copy.write(archive)
            copy.flush()
            guarded.arguments[guarded.arguments.index(chart.path)] = copy.name
            yield guarded


def _copy(chart: Chart, objections: dict[str, str] | None) -> bytes:
    """Packs the copy and fills `objections`. If that is None, the schemas stay as they are."""
    files = charts.unpack(chart.path.read_bytes())
    if chart.lacks_dependencies:
        files = charts.with_placeholders(files)
    if objections is None:
        return charts.pack("chart", files, level=0)
    return _pack(files, "", objections)


def _pack(files: Files, folder: str, objections: dict[str, str]) -> bytes:
    for name, content in files.items():
        if charts.is_packaged_subchart(name):
            inner = f"{folder}{name.removesuffix('.tgz')}/"
            files[name] = _pack(charts.unpack(content), inner, objections)
        elif charts.is_schema_file(name) and (why := _why_refused(folder + name, content)):
            reference = f"helmrunner-refused:{len(objections)}"
            objections[reference] = why
            files[name] = json.dumps({"$ref": reference}).encode()
    return charts.pack("chart", files, level=0)


def _why_refused(name: str, schema: bytes) -> str:
    try:
        reference = schema_refs.outside_reference(schema)
    except schema_refs.Unreadable as error:
        return f"the chart's {name} is not valid JSON: {error}"
    if reference is None:
        return ""
    return (
        f"the chart's {name} refers to '{reference[:_QUOTED_CHARACTERS]}', and a chart may not "
        "read a file or fetch a URL. Bundle the schema into one file, or set "
        "disableSchemaValidation under spec.install and spec.upgrade"
    )
