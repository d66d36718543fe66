"""Helm's `CoalesceValues`: the user's values over a chart's defaults, as templates see them.

It works on the chart of a Helm record. That lacks its subcharts, but Helm has merged the defaults
of the enabled ones into its own, with aliases and `import-values` resolved.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from helmrunner.release.values import paths
from helmrunner.release.values.paths import ValuePath

GLOBAL = "global"
_SOURCE = re.compile(r"^# Source: [^/\n]+((?:/charts/[^/\n]+)+)/templates/", re.MULTILINE)


@dataclass(frozen=True)
class StoredChart:
    name: str = ""
    version: str = ""
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)
    subcharts: frozenset[ValuePath] = frozenset()
    """Where the values of each enabled subchart lie."""
    without_defaults: tuple[ValuePath, ...] = ()
    """Subcharts whose defaults Helm has not stored, since their parent declares no dependency."""
    doubtful: tuple[ValuePath, ...] = ()
    """Maps within a subchart that may be subcharts themselves."""

    @classmethod
    def of(cls, body: dict[str, Any]) -> "StoredChart":
        """`body` is the whole JSON of a record."""
        chart = _map(body.get("chart"))
        metadata, defaults = _map(chart.get("metadata")), _map(chart.get("values"))
        declared = metadata.get("dependencies")
        listed = [_map(each) for each in declared] if isinstance(declared, list) else []
        found: set[ValuePath] = {(str(e.get("alias") or e.get("name")),) for e in listed}
        for folder in set(_SOURCE.findall(str(body.get("manifest", "")))):
            found.update(paths.prefixes(tuple(folder.split("/charts/")[1:])))
        bare = [path for path in found if GLOBAL not in _map(paths.get(defaults, path))]
        doubtful = list(_find_nested(defaults, (), found))
        name, version = (str(metadata.get(each, "")) for each in ("name", "version"))
        return cls(name, version, defaults, frozenset(found), tuple(sorted(bare)), tuple(doubtful))


def _find_nested(
    values: dict[str, Any], at: ValuePath, found: set[ValuePath]
) -> Iterator[ValuePath]:
    """Adds the subcharts that show only by their copy of the globals. Yields the doubtful ones."""
    inherited = _map(values.get(GLOBAL))
    for name, inner in values.items():
        if not isinstance(own := _map(inner).get(GLOBAL), dict):
            continue
        path = (*at, name)
        if at and path not in found and own.keys() >= inherited.keys():
            if inherited:
                found.add(path)
            else:
                yield path
        if path in found:
            yield from _find_nested(inner, path, found)


def coalesce(
    values: dict[str, Any], defaults: dict[str, Any], subcharts: frozenset[ValuePath] = frozenset()
) -> dict[str, Any]:
    """Only maps and nulls are looked into, so any object may stand for another value."""
    return _coalesce(_copy(values), defaults, subcharts)


def undecided(values: dict[str, Any], chart: StoredChart) -> Iterator[ValuePath]:
    """The null defaults in whose place templates may see a default of the subchart.

    A parent's null removes nothing if the values have no map for the subchart, or a map in place of
    the null. The record has only the null, and does not say which of the two charts it is from.
    """
    for name, defaults in chart.defaults.items():
        if (name,) not in chart.subcharts:
            continue
        for path, value in paths.settings_in(_map(defaults), (name,)):
            if value is None and (name not in values or isinstance(paths.get(values, path), dict)):
                yield path


def _coalesce(
    values: dict[str, Any], defaults: dict[str, Any], subcharts: frozenset[ValuePath]
) -> dict[str, Any]:
    names = sorted(str(path[0]) for path in subcharts if len(path) == 1)
    for name, default in _copy(defaults).items():
        if name not in values:
            if default is not None:
                values[name] = _without_nulls(default)
        elif values[name] is None:
            del values[name]
        elif isinstance(values[name], dict) and isinstance(default, dict):
            if name in names:  # A null stays until the subchart's own turn.
                _merge(values[name], default, keep_nulls=True)
            else:
                _merge(values[name], _without_nulls(default), keep_nulls=False)
    for name in names:
        if isinstance(inner := values.setdefault(name, {}), dict):
            _copy_globals(values, inner)
            below = frozenset(path[1:] for path in subcharts if path[0] == name and path[1:])
            _coalesce(inner, _map(defaults.get(name)), below)
    return values


def _merge(values: dict[str, Any], defaults: dict[str, Any], *, keep_nulls: bool) -> None:
    for name, default in defaults.items():
        if name not in values:
            values[name] = default
        elif values[name] is None and not keep_nulls:
            del values[name]
        elif isinstance(values[name], dict) and isinstance(default, dict):
            _merge(values[name], default, keep_nulls=keep_nulls)


def _copy_globals(parent: dict[str, Any], subchart: dict[str, Any]) -> None:
    inherited, own = parent.get(GLOBAL, {}), subchart.get(GLOBAL, {})
    if not (isinstance(inherited, dict) and isinstance(own, dict)):
        return
    for name, value in inherited.items():
        if name in own and isinstance(value, dict) != isinstance(own[name], dict):
            continue
        if isinstance(value, dict):
            # Helm copies only one level, so a subchart's deeper globals reach its parent.
            value = dict(value)
            _merge(value, own.get(name, {}), keep_nulls=True)
        own[name] = value
    subchart[GLOBAL] = own


def _copy(value: Any) -> Any:
    return {name: _copy(item) for name, item in value.items()} if isinstance(value, dict) else value


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _without_nulls(item) for name, item in value.items() if item is not None}


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
