"""The content of a chart package, apart from what packaging changes. Blocks."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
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


def digest(archive: Path) -> str:
    """`FILES.VALUES`, where the second digest is that of `values.yaml`. Raises ChartError.

    The version's build metadata is left out, because sources put a commit or a generation there.
    """
    files = chart.unpack(archive.read_bytes())
    by_chart: dict[str, dict[str, Any]] = defaultdict(dict)
    for folder, path, content in _entries(files):
        by_chart[folder][path] = content if path == "Chart.yaml" else _hashed(content)
    own = by_chart.pop("")
    values, (version, *others) = own.pop("values.yaml", ""), own["Chart.yaml"]
    own["Chart.yaml"] = chart.metadata_of(files)["name"], version.partition("+")[0], *others
    subcharts = sorted({_hashed(each) for each in by_chart.values()})
    return f"{_hashed([own, subcharts])[:32]}.{_hashed(values)[:24]}"


def is_stored_as(archive: Path, stored: dict[str, Any]) -> bool:
    """Whether it has the templates of the chart in a Helm record, which lacks subcharts."""
    files = chart.unpack(archive.read_bytes())
    ours = {n: data.removeprefix(_BOM) for n, data in files.items() if n.startswith("templates/")}
    listed = stored.get("templates") or ()
    return ours == {each["name"]: base64.b64decode(each.get("data") or "") for each in listed}


def _hashed(content: Any) -> str:
    data = content if isinstance(content, bytes) else _text(content).encode()
    return hashlib.sha256(data).hexdigest()


def _text(content: Any) -> str:
    """A spelling in which the order of keys does not count."""
    if isinstance(content, dict):
        return "{" + ",".join(sorted(f"{k!r}:{_text(v)}" for k, v in content.items())) + "}"
    if isinstance(content, list | tuple):
        return "[" + ",".join(map(_text, content)) + "]"
    return repr(content)


def _includes(whole: _Content, part: _Content) -> bool:
    return all(each in whole.get(place, ()) for place, found in part.items() for each in found)


def _content(archive: Path) -> _Content:
    found: _Content = {}
    for folder, path, content in _entries(chart.unpack(archive.read_bytes())):
        found.setdefault((folder.count("/"), path), []).append(content)
    return found


def _entries(files: chart.Files) -> Iterator[tuple[str, str, Any]]:
    """Each file that counts: the folder of its subchart, its path in that, and its content."""
    for name, data in chart.flatten(files).items():
        path = chart.own_path(name)
        if _UNUSED.fullmatch(path) or _SKIPPED_SUBCHART.match(name):
            continue
        if content := _normalized(path, data.removeprefix(_BOM)):
            yield name.removesuffix(path), path, content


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
