"""Which values of a stored revision may have come from a Secret.

A record does not say, and a Secret may have changed since. So today's values decide.
"""

from collections.abc import Iterator
from typing import Any

from helmrunner.release.values import Values, leaves

ANY_PATH = object()
"""What Secrets supply, when their content is not known."""

_ABSENT = object()


def from_secrets(stored: Any, today: Any, supplied: Any) -> Iterator[str]:
    """Those that differ from `today`, at a path that a Secret supplies or that has gone."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            inner = supplied.get(name, _ABSENT) if isinstance(supplied, dict) else supplied
            yield from from_secrets(value, _at(today, name), inner)
    elif stored != today and (supplied is not _ABSENT or today is _ABSENT):
        yield from set(leaves(stored)) - set(leaves(today))


def supplied_in(values: Values) -> Any:
    """The part of the values that holds a Secret's."""

    def part(value: Any) -> Any:
        if not isinstance(value, dict):
            return _ABSENT if values.secrets.isdisjoint(leaves(value)) else value
        parts = {name: part(item) for name, item in value.items()}
        return {name: item for name, item in parts.items() if item is not _ABSENT} or _ABSENT

    return part(values.data)


def dropped(stored: Any, today: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Path and value of those whose path has gone."""
    if today is _ABSENT:
        yield path, stored
    elif isinstance(stored, dict):
        for name, value in stored.items():
            yield from dropped(value, _at(today, name), f"{path}.{name}" if path else name)


def _at(values: Any, name: str) -> Any:
    return values.get(name, _ABSENT) if isinstance(values, dict) else _ABSENT
