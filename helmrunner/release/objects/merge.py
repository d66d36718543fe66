"""What each way of applying makes of a live object, before the server fills in defaults.

The live object's `managedFields` tell which lists are merged by key, so no schema is needed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from helmrunner.api.resources import Object
from helmrunner.release.objects import managed_fields, manifest, secret_data
from helmrunner.release.objects.fields import Path, pointer
from helmrunner.release.objects.managed_fields import Owned
from helmrunner.release.objects.manifest import ObjectId, as_map

_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization"),
        *("resource", "scheduling", "storage", "storagemigration"),
    )
)
_KEY_DEFAULTS = {"protocol": "TCP"}
_SECOND_KEYS = ("protocol", "whenUnsatisfiable")
"""Second list keys, which a strategic patch ignores: it identifies an item by its first key."""
_RETAINS_KEYS = ("strategy", "volumes", "resourceClaims")
"""Fields with `retainKeys`, in which a strategic patch clears whatever it does not set."""
_NOT_STATED = ("metadata", "status")

_Style = Literal["apply", "strategic", "json-merge"]


def is_built_in(group: str) -> bool:
    return "." not in group or group in _BUILT_IN_GROUPS


def applied(live: Object, wanted: Object) -> Object:
    """The result of server-side apply, once the gateway has put our fields under one manager."""
    return _merge(without_dropped(live, wanted), [], wanted, "apply")


def three_way(live: Object, earlier: Sequence[Object], wanted: Object) -> Object:
    """The live object with the desired fields, and without those that only `earlier` ones set."""
    built_in = is_built_in(ObjectId.of(wanted).group)
    olds = [_as_baseline(old, wanted) for old in earlier if old]
    if secret_data.is_secret(wanted):
        wanted = secret_data.folded(wanted)
        wanted = wanted | {"data": wanted.get("data") or {}} if live.get("data") else wanted
    return _merge(live, olds, wanted, "strategic" if built_in else "json-merge")


def patched(live: Object, baseline: Object, wanted: Object) -> Object:
    """The result of Helm's client-side apply. A custom resource gets a two-way patch."""
    if is_built_in(ObjectId.of(wanted).group):
        return three_way(live, [baseline], wanted)
    old = _as_baseline(baseline, wanted) if baseline else wanted | {"metadata": {}}
    return dict(_two_way(live, old, wanted))


def is_patch_enough(live: Object, baseline: Object, *, after_failure: bool) -> bool:
    """Whether `baseline`, the manifest that Helm patches from, states all that the release set."""
    return bool(baseline) and not after_failure and not manifest.is_hook(live)


def client_side(
    live: Object,
    baseline: Object,
    earlier: Sequence[Object],
    wanted: Object,
    *,
    after_failure: bool,
) -> Object:
    """`patched`, without what failed revisions, hooks or an uninstalled release left.

    `earlier` is the object in each revision since the last good one, also as a hook.
    """
    if is_patch_enough(live, baseline, after_failure=after_failure):
        return patched(live, baseline, wanted)
    if earlier:
        return three_way(live, earlier, wanted)
    owner = manifest.helm_release_of(live)
    if owner and owner == manifest.helm_release_of(wanted):
        # A revision or an uninstall dropped and kept it, so only `managedFields` tell what we set.
        return three_way(without_dropped(live, wanted), [], wanted)
    return patched(live, baseline, wanted)


def is_emptied_secret(wanted: Object) -> bool:
    return secret_data.is_secret(wanted) and not secret_data.keys(wanted)


def keeping_data(live: Object, wanted: Object) -> Object:
    """What to apply, so that our last key of a Secret does not take all of `data` with it.

    Keys that others applied as `stringData` have no owner there.
    """
    emptied = is_emptied_secret(wanted) and "f:data" in managed_fields.ours(live)
    return wanted | {"data": {}} if emptied else wanted


def without_dropped(live: Object, wanted: Object) -> Object:
    """The live object without the fields that only we own and the manifest has dropped."""
    ours, theirs = managed_fields.ours(live), managed_fields.theirs(live)
    return dict(_prune(live, keeping_data(live, secret_data.folded(wanted)), ours, theirs))


def without_filled_in(predicted: Object, live: Object) -> Object:
    """The prediction without what the server adds. A dry run only pretends to allocate an IP."""
    body = _unfilled(predicted, live, managed_fields.everyones(predicted))
    return dict(body) | {"metadata": predicted["metadata"]}


def unstated(merged: Object, wanted: Object) -> list[Path]:
    """The outermost fields and list items of `merged` that the manifest does not have."""
    body = {name: value for name, value in merged.items() if name not in _NOT_STATED}
    owned = managed_fields.everyones(merged)
    return list(_unstated(body, secret_data.folded(wanted), owned, ()))


def json_patch(live: Object, target: Object) -> list[Object]:
    """A patch that replaces whole top-level fields, so it is right even if `live` is a bit old."""
    operations = []
    settable = ("labels", "annotations", "finalizers", "ownerReferences")
    body = (live.keys() | target.keys()) - {"apiVersion", "kind", *_NOT_STATED}
    for prefix, old, new, names in (
        ("/metadata", live["metadata"], target["metadata"], settable),
        ("", live, target, sorted(body)),
    ):
        for name in names:
            path = prefix + pointer((name,))
            if name in new and new[name] != old.get(name):
                operations.append({"op": "add", "path": path, "value": new[name]})
            elif name in old and name not in new:
                operations.append({"op": "remove", "path": path})
    return operations


def _as_baseline(old: Object, wanted: Object) -> Object:
    """The old manifest without its status and API version, which a patch must never remove."""
    body = {name: value for name, value in secret_data.folded(old).items() if name != "status"}
    return body | {"apiVersion": wanted.get("apiVersion")}


def _merge(live: Object, olds: list[Object], wanted: Object, style: _Style) -> Object:
    wanted = secret_data.folded(wanted)
    return dict(_value(live, olds, wanted, managed_fields.everyones(live), style, ""))


def _value(
    live: Any, olds: list[Any], new: Any, owned: Owned | None, style: _Style, name: str
) -> Any:
    if isinstance(new, list) and isinstance(live, list) and style != "json-merge":
        return _list(live, [old for old in olds if isinstance(old, list)], new, owned, style, name)
    if not isinstance(new, dict):
        return new
    if not isinstance(live, dict) or (style == "apply" and owned == {} and name):
        live = {}
    olds = [old for old in olds if isinstance(old, dict)]
    exclusive = style == "strategic" and name in _RETAINS_KEYS and bool(new)
    dropped = live.keys() if exclusive else {key for old in olds for key in old}
    merged = {key: value for key, value in live.items() if key in new or key not in dropped}
    for key, value in new.items():
        if value is None:
            merged.pop(key, None)
        else:
            before = [old[key] for old in olds if key in old]
            below = (owned or {}).get(f"f:{key}")
            merged[key] = _value(live.get(key), before, value, below, style, key)
    return merged


def _list(
    live: list[Any], olds: list[Any], new: list[Any], owned: Owned | None, style: _Style, name: str
) -> list[Any]:
    if managed_fields.is_set(owned):
        return new + [v for v in live if v not in new and not any(v in old for old in olds)]
    keys = managed_fields.list_keys(owned)
    first = tuple(key for key in keys if key not in _SECOND_KEYS)
    if style == "strategic" and all(_is_unique(each, first) for each in (live, new, *olds)):
        keys = first
    if not _is_unique(new, keys):
        return new
    places = _places(new, live, keys)
    before = [dict(zip(_places(old, live, keys), old, strict=True)) for old in olds]
    taken = set(places).union(*before)
    others = [index for index in range(len(live)) if index not in taken]
    merged = []
    for item, place in zip(new, places, strict=True):
        if place is None:
            merged.append(_value(None, [], item, None, style, name))
            continue
        # Other managers' items keep their places among those that were there.
        while others and others[0] < place:
            merged.append(live[others.pop(0)])
        stated = [old[place] for old in before if place in old]
        below = managed_fields.of_item(owned, live[place]) or None
        merged.append(_value(live[place], stated, item, below, style, name))
    return merged + [live[index] for index in others]


def _identity(item: Any, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(as_map(item).get(key) or _KEY_DEFAULTS.get(key, "")) for key in keys)


def _is_unique(items: list[Any], keys: Sequence[str]) -> bool:
    return bool(keys) and len({_identity(item, keys) for item in items}) == len(items)


def _places(stated: list[Any], live: list[Any], keys: Sequence[str]) -> list[int | None]:
    """Where each stated item is in the live list. A key that it lacks has a default there."""
    known = {_identity(item, keys): index for index, item in enumerate(live)}
    places = [known.get(_identity(item, keys)) for item in stated]
    for at, item in enumerate(stated):
        given = [key for key in keys if isinstance(item, dict) and key in item | _KEY_DEFAULTS]
        if places[at] is None and 0 < len(given) < len(keys):
            sought = _identity(item, given)
            free = (index for index in range(len(live)) if index not in places)
            places[at] = next((i for i in free if _identity(live[i], given) == sought), None)
    return places


def _two_way(live: Any, old: Any, new: Any) -> Any:
    if not isinstance(new, dict):
        return new
    old, live = as_map(old), as_map(live)
    merged = {key: value for key, value in live.items() if key in new or key not in old}
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _two_way(live.get(key), old.get(key), value)
    return merged


def _prune(live: Any, wanted: Any, ours: Owned | None, theirs: Owned | None) -> Any:
    if ours and isinstance(live, list):
        return _prune_list(live, wanted if isinstance(wanted, list) else [], ours, theirs)
    if not ours or not isinstance(live, dict):
        return live
    wanted, kept = as_map(wanted), {}
    for key, value in live.items():
        mine, others = ours.get(f"f:{key}"), (theirs or {}).get(f"f:{key}")
        if mine is None or others is not None or key in wanted:
            kept[key] = _prune(value, wanted.get(key), mine, others)
    return kept


def _prune_list(live: list[Any], wanted: list[Any], ours: Owned, theirs: Owned | None) -> list[Any]:
    keys = managed_fields.list_keys(ours)
    stated = dict(zip(_places(wanted, live, keys), wanted, strict=True)) if keys else {}
    kept = []
    for index, item in enumerate(live):
        mine, others = managed_fields.of_item(ours, item), managed_fields.of_item(theirs, item)
        if index in stated or item in wanted or not _owns_item(mine) or _owns_item(others):
            kept.append(_prune(item, stated.get(index, _only(item, keys)), mine, others))
    return kept


def _owns_item(owned: Owned | None) -> bool:
    return owned is not None and (not owned or "." in owned)


def _only(item: Any, keys: Sequence[str]) -> Any:
    return {key: item[key] for key in keys if key in item} if isinstance(item, dict) else item


def _unfilled(value: Any, live: Any, owned: Owned | None) -> Any:
    if owned and isinstance(value, dict):
        live = as_map(live)
        return {
            key: _unfilled(below, live.get(key), owned.get(f"f:{key}"))
            for key, below in value.items()
            if key in live or f"f:{key}" in owned
        }
    if isinstance(value, list) and (keys := managed_fields.list_keys(owned)):
        live = live if isinstance(live, list) else []
        return [
            _unfilled(item, {} if at is None else live[at], managed_fields.of_item(owned, item))
            | _only(item, keys)
            for item, at in zip(value, _places(value, live, keys), strict=True)
        ]
    return value


def _unstated(merged: Any, wanted: Any, owned: Owned | None, path: Path) -> Iterator[Path]:
    if isinstance(merged, dict) and isinstance(wanted, dict):
        for key, value in merged.items():
            if wanted.get(key) is None:
                yield (*path, key)
            else:
                below = (owned or {}).get(f"f:{key}")
                yield from _unstated(value, wanted[key], below, (*path, key))
    elif isinstance(merged, list) and isinstance(wanted, list) and merged != wanted:
        keys = managed_fields.list_keys(owned)
        stated = dict(zip(_places(wanted, merged, keys), wanted, strict=True)) if keys else {}
        for index, item in enumerate(merged):
            if index in stated:
                below = managed_fields.of_item(owned, item)
                yield from _unstated(item, stated[index], below, (*path, str(index)))
            elif item not in wanted and (keys or managed_fields.is_set(owned)):
                yield (*path, str(index))
