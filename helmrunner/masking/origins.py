"""Which values of a stored revision may have come from a Secret.

Only the label of helmrunner's own records says, and a Secret may have changed since. So today's
values decide too.
"""

from collections.abc import Iterator
from typing import Any

from helmrunner.release.record import Record
from helmrunner.release.values import Values, leaves, paths, strings_in
from helmrunner.release.values.secret_paths import SecretPaths

ANY_PATH = object()
"""Stands for what Secrets supply when they cannot be read."""

_ABSENT = object()


def from_secrets(stored: Any, today: Any, supplied: Any) -> Iterator[str]:
    """Stored values that differ from `today`, at a path that a Secret supplies or that is gone."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            inner = supplied.get(name, _ABSENT) if isinstance(supplied, dict) else supplied
            yield from from_secrets(value, _at(today, name), inner)
    elif stored != today and (supplied is not _ABSENT or today is _ABSENT):
        yield from set(leaves(stored)) - set(leaves(today))


def labelled(stored: Record, today: Any) -> Iterator[str]:
    """Stored values that differ from `today`, at a path that the record's label marks."""
    marked = SecretPaths.inherited(stored)
    for path, value in paths.settings_in(stored.values) if marked.bits else ():
        if marked.includes(path):
            yield from set(leaves(value)) - set(leaves(paths.get(today, path)))


def supplied_in(values: Values) -> Any:
    """The part of the values that came from Secrets."""

    def part(value: Any) -> Any:
        if not isinstance(value, dict):
            return _ABSENT if values.secrets.isdisjoint(leaves(value)) else value
        parts = {name: part(item) for name, item in value.items()}
        return {name: item for name, item in parts.items() if item is not _ABSENT} or _ABSENT

    return part(values.data)


def dropped(stored: Any, today: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Path and value of each stored value whose path is gone from `today`."""
    if today is _ABSENT:
        yield path, stored
    elif isinstance(stored, dict):
        for name, value in stored.items():
            yield from dropped(value, _at(today, name), f"{path}.{name}" if path else name)


def preserved(stored: Any, today: Any) -> frozenset[str]:
    """The strings that `preserveValues` carries over, any of which may be a Secret's."""
    given = dict(strings_in(today))
    return frozenset(text for path, text in strings_in(stored) if path not in given)


def _at(values: Any, name: str) -> Any:
    return values.get(name, _ABSENT) if isinstance(values, dict) else _ABSENT
