"""Whether two packages hold the same chart. It blocks; call it in a thread."""

import re
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.helm import chart

_BOM = b"\xef\xbb\xbf"
_UNUSED = re.compile(r"(Chart|requirements)\.lock|charts/.*")
_SKIPPED_SUBCHART = re.compile(r"(charts/[^/]+/)*charts/[._]")
_OF_A_DEPENDENCY = ("name", "alias", "condition", "tags", "import-values")

_Content = dict[tuple[int, str], list[Any]]
"""Files by their subchart's depth and their path in it, as packagers name subcharts differently."""


def is_same(first: Path, second: Path) -> bool:
    """Apart from what packaging changes. Raises ChartError."""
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
        if meaning := _meaning(path, data.removeprefix(_BOM)):
            found.setdefault((name.count("/") - path.count("/"), path), []).append(meaning)
    return found


def _meaning(path: str, data: bytes) -> Any:
    """Packagers write Chart.yaml and values.yaml anew, and Flux names a subchart by its alias."""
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
        [each.get(field) or None for field in _OF_A_DEPENDENCY]
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    ]
    return str(metadata["version"]), str(metadata.get("appVersion") or ""), dependencies
