"""Compares the content of two chart packages. Blocks."""

import re
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.helm import chart

_BOM = b"\xef\xbb\xbf"
_UNUSED = re.compile(r"(Chart|requirements)\.lock|charts/.*")
_SKIPPED_SUBCHART = re.compile(r"(charts/[^/]+/)*charts/[._]")
_DEPENDENCY_FIELDS = ("name", "alias", "condition", "tags", "import-values")

_Content = dict[tuple[int, str], list[Any]]
"""Files by their subchart's depth and their path in it, as packagers name subcharts differently."""


def is_same(first: Path, second: Path) -> bool:
    """Whether they hold the same chart, apart from what packaging changes. Raises ChartError."""
    one, other = _content(first), _content(second)
    return _includes(one, other) and _includes(other, one)


def _includes(whole: _Content, part: _Content) -> bool:
    return all(each in whole.get(place, ()) for place, found in part.items() for each in found)


def _content(archive: Path) -> _Content:
    found: _Content = {}
    for name, data in chart.flatten(chart.unpack(archive.read_bytes())).items():
        path = chart.own_path(name)
        if _UNUSED.fullmatch(path) or _SKIPPED_SUBCHART.match(name):
            continue
        if content := _normalized(path, data.removeprefix(_BOM)):
            found.setdefault((name.count("/") - path.count("/"), path), []).append(content)
    return found


def _normalized(path: str, data: bytes) -> Any:
    """The part of a file that counts: packagers rewrite Chart.yaml and values.yaml."""
    if path == "values.yaml":
        try:
            return yaml.load(data)
        except yaml.YAMLError:
            return data
    if path != "Chart.yaml":
        return data
    metadata = chart.metadata_of({path: data})
    listed = metadata.get("dependencies")
    dependencies = [
        [each.get(field) or None for field in _DEPENDENCY_FIELDS]
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    ]
    return str(metadata["version"]), str(metadata.get("appVersion") or ""), dependencies
