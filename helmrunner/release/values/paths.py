"""Addresses single values within a release's values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from helmrunner.release.objects import fields
from helmrunner.release.values import set_path

ValuePath = tuple[str | int, ...]
ABSENT: Any = object()


def leaves_in(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    """Each scalar, null and empty collection below `value`."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if item and isinstance(item, dict | list):
            yield from leaves_in(item, (*path, key))
        else:
            yield (*path, key), item


def settings_in(values: Mapping[str, Any], path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    """Like `leaves_in`, but a list is one value, since Helm replaces it as a whole."""
    for key, item in values.items():
        if item and isinstance(item, dict):
            yield from settings_in(item, (*path, key))
        else:
            yield (*path, key), item


def is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, it tells `true` from 1."""
    return next(fields.differences(one, other), None) is None


def is_stored_as(given: Any, stored: Any) -> bool:
    """Like `is_same`, but Helm rounds a long integer to a float."""
    return is_same(given, stored) or is_same(_as_floats(given), _as_floats(stored))


def _as_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_floats(item) for item in value]
    return float(value) if type(value) is int else value


def has(values: Any, path: ValuePath, value: Any) -> bool:
    return is_same(get(values, path), value)


def get(values: Any, path: ValuePath) -> Any:
    for key in path:
        keys = range(len(values)) if isinstance(values, list) and isinstance(key, int) else ()
        if key not in (values if isinstance(values, dict) else keys):
            return ABSENT
        values = values[key]
    return values


def edited(values: Any, edits: Mapping[ValuePath, Any]) -> Any:
    """A copy with each path set, or removed if its value is ABSENT. The rest is shared.

    A list keeps its items, since removing one would move the others.
    """
    if () in edits:
        return edits[()]
    by_key: dict[Any, dict[ValuePath, Any]] = {}
    for path, value in edits.items():
        by_key.setdefault(path[0], {})[path[1:]] = value
    result: Any = values.copy() if isinstance(values, dict | list) else {}
    for key, inner in by_key.items():
        old = get(result, (key,))
        if isinstance(result, list) and old is ABSENT:
            continue
        if (new := edited(old, inner)) is not ABSENT:
            result[key] = new
        elif isinstance(result, dict):
            result.pop(key, None)
    return result


def prefixes(path: ValuePath) -> Iterator[ValuePath]:
    """From the first key alone to the whole path."""
    return (path[:length] for length in range(1, len(path) + 1))


def common_prefix(several: Iterable[ValuePath]) -> ValuePath:
    shared = []
    for keys in zip(*several, strict=False):
        if len(set(keys)) > 1:
            break
        shared.append(keys[0])
    return tuple(shared)


def spelt(path: ValuePath) -> str:
    """The path as `--set` writes it."""
    parts = (f"[{key}]" if isinstance(key, int) else f".{set_path.escape(key)}" for key in path)
    return "".join(parts)[1:]
