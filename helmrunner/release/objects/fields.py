"""Fields of an object, addressed by JSON pointer."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.release.objects import managed_fields

Path = tuple[str, ...]

ABSENT: Any = object()


def parse(text: str) -> Path:
    if text and not text.startswith("/"):
        raise ValueError(f"{text!r} is not a JSON pointer such as /spec/replicas")
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in text.split("/")[1:])


def pointer(path: Path) -> str:
    return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path)


def get(value: Any, path: Path) -> Any:
    for part in path:
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            return ABSENT
    return value


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[Path]:
    """Where two values differ. A list that changes its length differs as a whole."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted(old.keys() | new.keys()):
            yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from differences(before, after, (*path, str(index)))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path


def patch(old: Object, new: Object, paths: Iterable[Path]) -> list[Object]:
    """The JSON patch that removes the given `differences`."""
    operations = []
    for path in paths:
        if (value := get(new, path)) is ABSENT:
            operations.append({"op": "remove", "path": pointer(path)})
        else:
            verb = "add" if get(old, path) is ABSENT else "replace"
            operations.append({"op": verb, "path": pointer(path), "value": value})
    return operations


def keeping(new: Object, old: Object, paths: Iterable[Path]) -> Object:
    """`new`, but with each of the paths as it is in `old`, present or not."""
    ordered = sorted(set(paths), key=lambda path: [(len(part), part) for part in path])
    differing = [path for path in ordered if get(old, path) != get(new, path)]
    if not differing:
        return new
    new = copy.deepcopy(new)
    for path in differing:
        if get(old, path) is not ABSENT:
            _copy(old, new, path)
    # Paths are taken from the back, so that removing an item does not move the next one.
    for path in reversed(differing):
        while path and get(old, path) is ABSENT and get(new, path) is not ABSENT:
            parent = get(new, path[:-1])
            del parent[int(path[-1]) if isinstance(parent, list) else path[-1]]
            if parent:
                break
            path = path[:-1]
    return new


def managers(obj: Object, path: Path) -> list[str]:
    """Who owns a field or a part of it, according to `managedFields`."""
    entries = obj["metadata"].get("managedFields") or []
    return sorted({e.get("manager", "") for e in entries if _owns(e.get("fieldsV1"), obj, path)})


def _copy(old: Any, new: Any, path: Path) -> None:
    part, rest = path[0], path[1:]
    if type(old) is not type(new):
        return
    source, target = get(old, (part,)), get(new, (part,))
    if rest and target is not ABSENT:
        _copy(source, target, rest)
    elif isinstance(new, list):
        new[int(part) : int(part) + 1] = [copy.deepcopy(source)]
    elif rest:
        new[part] = type(source)()
        _copy(source, new[part], rest)
    else:
        new[part] = copy.deepcopy(source)


def _owns(owned: Object | None, value: Any, path: Path) -> bool:
    if not owned:
        return False
    for part in path:
        if (below := get(value, (part,))) is ABSENT:
            return False
        is_item = isinstance(value, list)
        owned = managed_fields.of_item(owned, below) if is_item else owned.get(f"f:{part}")
        if not owned:
            return owned is not None  # Empty is a leaf, or something owned only as a whole.
        value = below
    return True
