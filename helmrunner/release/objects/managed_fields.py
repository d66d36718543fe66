"""Reads `managedFields`: who owns what, and which lists the server merges by key."""

import functools
import json
from collections.abc import Iterable
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.release.objects import secret_data

Owned = dict[str, Any]
"""A `fieldsV1` tree, or a part of one. An empty one is a field that is owned as a whole."""

_OUR_MANAGERS = ("helm", "helm-controller")


def entries(obj: Object) -> list[Object]:
    return obj.get("metadata", {}).get("managedFields") or []


def is_ours(entry: Object) -> bool:
    """Whether Helm, Flux or we wrote these fields."""
    return entry.get("manager") in _OUR_MANAGERS and not entry.get("subresource")


def ours(obj: Object) -> Owned:
    owned = _of(filter(is_ours, entries(obj)))
    return secret_data.folded_ownership(owned) if secret_data.is_secret(obj) else owned


def theirs(obj: Object) -> Owned:
    return _of(entry for entry in entries(obj) if not is_ours(entry))


def everyones(obj: Object) -> Owned:
    return _of(entries(obj))


def list_keys(owned: Owned | None) -> tuple[str, ...]:
    """The fields that identify a list's items. Empty if the list is not merged by key."""
    return tuple(next((_key(name) for name in owned or () if name.startswith("k:")), ()))


def is_set(owned: Owned | None) -> bool:
    """Whether a list of scalars is merged by value."""
    return any(name.startswith("v:") for name in owned or ())


def of_item(owned: Owned | None, item: Any) -> Owned | None:
    return next((below for name, below in (owned or {}).items() if _names(name, item)), None)


def _names(name: str, item: Any) -> bool:
    if name.startswith("k:") and isinstance(item, dict):
        return all(item.get(key) == value for key, value in _key(name).items())
    return name.startswith("v:") and json.loads(name[2:]) == item


@functools.lru_cache(maxsize=4096)
def _key(name: str) -> Object:
    return dict(json.loads(name[2:]))


def _of(some: Iterable[Object]) -> Owned:
    return functools.reduce(_union, (entry.get("fieldsV1") or {} for entry in some), {})


def _union(left: Owned, right: Owned) -> Owned:
    merged = dict(left)
    for name, below in right.items():
        if name not in left or left[name] == below:
            merged[name] = below
        else:
            # An empty set owns the field itself, which is written "." beside children.
            merged[name] = _union(left[name] or {".": {}}, below or {".": {}})
    return merged
