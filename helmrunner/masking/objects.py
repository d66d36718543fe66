"""Masks Kubernetes objects: Secret data, and values that came from Secrets."""

import itertools
import re
from collections.abc import Collection, Iterable
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.masking.masker import MASK, Masker
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import leaves, paths

BEFORE = "<secret: before>"
AFTER = "<secret: after>"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_DATA_FIELDS = ("data", "stringData")
_ANY_MASK = re.compile(r"<secret>|<value of [^<>\n]*>")


def mask(obj: Object, secrets: Masker | Collection[str]) -> Object:
    masked: Object = mask_value(_without_data(obj), Masker.given(secrets))
    # A password such as `Secret` must not hide what the object is.
    return masked | {name: obj[name] for name in ("apiVersion", "kind") if name in obj}


def mask_pair(
    before: Object, after: Object, secrets: Masker | Collection[str]
) -> tuple[Object, Object]:
    """Masks two states of one object, so that they still differ where a secret has changed."""
    masker = Masker.given(secrets)
    return distinct(before, after, mask(before, masker), mask(after, masker))


def _without_data(obj: Object) -> Object:
    if isinstance(obj.get("items"), list) and str(obj.get("kind")).endswith("List"):
        items = [_without_data(each) if isinstance(each, dict) else each for each in obj["items"]]
        return {**obj, "items": items}
    if not manifest.is_secret(ObjectId.of(obj)):
        return obj
    obj = dict(obj)
    for name in _DATA_FIELDS:
        if data := obj.get(name):
            obj[name] = dict.fromkeys(data, MASK) if isinstance(data, dict) else MASK
    if LAST_APPLIED in manifest.annotations_of(obj):
        return manifest.with_metadata(obj, annotations={LAST_APPLIED: MASK})
    return obj


def mask_value(value: Any, masker: Masker) -> Any:
    if isinstance(value, dict):
        names = unique(masker.field(name) for name in value)
        return {n: mask_value(item, masker) for n, item in zip(names, value.values(), strict=True)}
    if isinstance(value, list):
        return [mask_value(item, masker) for item in value]
    if isinstance(value, str):
        return masker.field(value)
    if type(value) in (int, float) and masker.hides(str(abs(value))):
        return MASK
    return value


def unique(names: Iterable[str]) -> dict[str, None]:
    """Numbers the keys that are equal once masked, so that no entry is lost."""
    seen: dict[str, None] = {}
    for name in names:
        seen[f"{name} ({len(seen)})" if name in seen else name] = None
    return seen


def distinct(before: Any, after: Any, old: Any, new: Any) -> tuple[Any, Any]:
    """Marks the masks that hide a change. `old` and `new` are `before` and `after`, masked."""
    if (before == old and after == new) or paths.is_same(before, after):
        return old, new
    if all(isinstance(each, dict) for each in (before, after, old, new)):
        names = before.keys() & after.keys() & old.keys() & new.keys()
        old, new = _distinct_items(before, after, old, new, [(name, name) for name in names])
    elif all(isinstance(each, list) for each in (before, after, old, new)):
        pairs = _partners(before, after)
        before, after, old, new = (dict(enumerate(each)) for each in (before, after, old, new))
        items = _distinct_items(before, after, old, new, pairs)
        old, new = (list(each.values()) for each in items)
    else:
        old = _marked(old, before, _lines(after), BEFORE)
        new = _marked(new, after, _lines(before), AFTER)
    return (BEFORE, AFTER) if paths.is_same(old, new) else (old, new)


def _distinct_items(
    before: Object, after: Object, old: Object, new: Object, pairs: list[tuple[Any, Any]]
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    old, new = dict(old), dict(new)
    for was, now in pairs:
        old[was], new[now] = distinct(before[was], after[now], old[was], new[now])
    # A diff may line up a removed item with an added one, so their masks are marked too.
    removed = (before.keys() & old.keys()) - {was for was, _ in pairs}
    added = (after.keys() & new.keys()) - {now for _, now in pairs}
    if removed and added:
        sides = (removed, before, old, BEFORE), (added, after, new, AFTER)
        for (keys, own, shown, mark), (other_keys, other, _, _) in itertools.permutations(sides):
            shared = _lines([other[key] for key in other_keys])
            shown |= {key: _marked(shown[key], own[key], shared, mark) for key in keys}
    return old, new


def _partners(before: list[Any], after: list[Any]) -> list[tuple[int, int]]:
    """Pairs the indexes of items by name, or by position if no item has a name."""
    names = [{_name(item): index for index, item in enumerate(each)} for each in (before, after)]
    if len(before) == len(after) and names[0].keys() == {None}:
        return [(index, index) for index in range(len(before))]
    return [(at, names[1][name]) for name, at in names[0].items() if name and name in names[1]]


def _name(item: Any) -> str | None:
    return str(item["name"]) if isinstance(item, dict) and "name" in item else None


def _lines(value: Any) -> set[str]:
    return {line for text in leaves(value) for line in text.split("\n")}


def _marked(masked: Any, own: Any, shared: set[str], mark: str) -> Any:
    """Marks the masks on those lines of `own` that are not among `shared`."""
    if masked == own:
        return masked
    if isinstance(masked, dict) and isinstance(own, dict):
        pairs = zip(masked.items(), own.values(), strict=True)
        return {name: _marked(shown, item, shared, mark) for (name, shown), item in pairs}
    if isinstance(masked, list) and isinstance(own, list):
        return [_marked(*pair, shared, mark) for pair in zip(masked, own, strict=True)]
    lines, shown = str(own).split("\n"), masked.split("\n")
    if len(lines) != len(shown):
        return _ANY_MASK.sub(mark, masked)
    return "\n".join(
        text if line in shared else _ANY_MASK.sub(mark, text)
        for line, text in zip(lines, shown, strict=True)
    )
