"""A chart and its subcharts, each with the place of its values. No I/O, but it blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from helmrunner.helm.chart import ChartError, Files, absent_dependencies
from helmrunner.release.values import compose

_SUBCHART_FILE = re.compile(r"charts/([^_./][^/]*)/(.+)", re.DOTALL)
_MAX_CHARTS = 500
"""Aliases multiply at each level."""


@dataclass(frozen=True)
class ChartTree:
    name: str
    """The alias, if it has one."""
    prefix: tuple[str, ...]
    """Where its values lie in those of the release."""
    files: Files
    """Without those of its subcharts."""
    dependencies: tuple[dict[str, Any], ...]
    subcharts: "tuple[ChartTree, ...]"

    @classmethod
    def of(cls, files: Files) -> "ChartTree":
        """Takes flattened files. Raises ChartError."""
        return _tree(files, (), iter(range(_MAX_CHARTS)))

    def walk(self) -> "Iterator[ChartTree]":
        yield self
        for each in self.subcharts:
            yield from each.walk()

    def defaults(self) -> dict[str, Any]:
        """Its `values.yaml` over those of its subcharts."""
        below = {each.name: each.defaults() for each in self.subcharts}
        own = absent_dependencies.mapping(self.files.get("values.yaml", b""))
        return compose.merge(below, {k: v for k, v in own.items() if v or k not in below})


def _tree(files: Files, prefix: tuple[str, ...], allowance: Iterator[int]) -> ChartTree:
    if next(allowance, None) is None:
        raise ChartError(f"the chart has more than {_MAX_CHARTS} subcharts")
    own: Files = {}
    folders: dict[str, Files] = {}
    for path, content in files.items():
        if match := _SUBCHART_FILE.fullmatch(path):
            folders.setdefault(match[1], {})[match[2]] = content
        else:
            own[path] = content
    metadata = absent_dependencies.mapping(own.get("Chart.yaml", b""))
    declared = tuple(
        each for each in absent_dependencies.declaration(own, metadata)[2] if isinstance(each, dict)
    )
    subcharts = []
    for inner in folders.values():
        name = str(absent_dependencies.mapping(inner.get("Chart.yaml", b"")).get("name"))
        aliases = [str(e.get("alias") or name) for e in declared if str(e.get("name")) == name]
        subcharts += [_tree(inner, (*prefix, alias), allowance) for alias in aliases or [name]]
    name = prefix[-1] if prefix else str(metadata.get("name"))
    return ChartTree(name, prefix, own, declared, tuple(subcharts))
