"""Objects as they may be shown: without Secret data, and without values that came from Secrets."""

import base64
import re
from collections.abc import Collection, Iterable
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.compare import desired
from helmrunner.release import fields, manifest, redaction
from helmrunner.release.manifest import ObjectId

MASK = redaction.MASK
BEFORE = "<secret: before>"
AFTER = "<secret: after>"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_DATA_FIELDS = ("data", "stringData")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{8,}={0,2}")


def mask(obj: Object, secrets: Collection[str]) -> Object:
    """`secrets` are the strings that came from a `valuesFrom` Secret."""
    masked: Object = _masked(_without_data(obj), secrets) if secrets else _without_data(obj)
    # A password such as `Secret` must not hide what the object is.
    return masked | {name: obj[name] for name in ("apiVersion", "kind") if name in obj}


def mask_pair(before: Object, after: Object, secrets: Collection[str]) -> tuple[Object, Object]:
    """Two states of one object. They still differ wherever a masked value has changed."""
    old, new = _distinct(before, after, mask(before, secrets), mask(after, secrets))
    return old, new


def mask_text(text: str, secrets: Collection[str]) -> str:
    """Also masks base64 that holds a secret among other text, such as `user:password`."""

    def encoded(match: re.Match[str]) -> str:
        decoded = base64.b64decode(match[0].rstrip("=")[: _usable(match[0])] + "==")
        plain = decoded.decode(errors="replace")
        return MASK if redaction.mask_secrets(plain, secrets) != plain else match[0]

    return redaction.mask_secrets(_BASE64.sub(encoded, text), secrets) if secrets else text


def _usable(encoded: str) -> int:
    length = len(encoded.rstrip("="))
    return length - 1 if length % 4 == 1 else length


def _without_data(obj: Object) -> Object:
    if isinstance(obj.get("items"), list) and str(obj.get("kind")).endswith("List"):
        items = [_without_data(each) if isinstance(each, dict) else each for each in obj["items"]]
        return {**obj, "items": items}
    if not desired.is_secret(ObjectId.of(obj)):
        return obj
    obj = dict(obj)
    for name in _DATA_FIELDS:
        if data := obj.get(name):
            obj[name] = dict.fromkeys(data, MASK) if isinstance(data, dict) else MASK
    if _LAST_APPLIED in manifest.annotations_of(obj):
        return manifest.with_metadata(obj, annotations={_LAST_APPLIED: MASK})
    return obj


def _masked(value: Any, secrets: Collection[str]) -> Any:
    if isinstance(value, dict):
        names = _unique(mask_text(name, secrets) for name in value)
        return {n: _masked(item, secrets) for n, item in zip(names, value.values(), strict=True)}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, str):
        return mask_text(value, secrets)
    if type(value) in (int, float) and str(abs(value)) in secrets:
        return MASK
    return value


def _unique(names: Iterable[str]) -> dict[str, None]:
    """Keys that are masked alike must not swallow each other."""
    seen: dict[str, None] = {}
    for name in names:
        seen[f"{name} ({len(seen)})" if name in seen else name] = None
    return seen


def _distinct(before: Any, after: Any, old: Any, new: Any) -> tuple[Any, Any]:
    """`old` and `new` are the masked forms of `before` and `after`."""
    if (before == old and after == new) or not _differ(before, after):
        return old, new
    if all(isinstance(each, dict) for each in (before, after, old, new)):
        old, new = dict(old), dict(new)
        for name in before.keys() & after.keys() & old.keys() & new.keys():
            old[name], new[name] = _distinct(before[name], after[name], old[name], new[name])
    elif all(isinstance(each, list) for each in (before, after, old, new)):
        if len(old) == len(new):
            pairs = [_distinct(*each) for each in zip(before, after, old, new, strict=True)]
            old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    elif all(isinstance(each, str) for each in (before, after, old, new)):
        old, new = _marked(old, before, after, BEFORE), _marked(new, after, before, AFTER)
    if _differ(old, new):
        return old, new
    return BEFORE, AFTER


def _differ(one: Any, other: Any) -> bool:
    return next(fields.differences(one, other), None) is not None


def _marked(masked: str, own: str, other: str, mark: str) -> str:
    """Marks the masks on those lines that the other text does not have."""
    lines, shown = own.split("\n"), masked.split("\n")
    if len(lines) != len(shown):
        return masked.replace(MASK, mark)
    shared = set(other.split("\n"))
    return "\n".join(
        text if line in shared else text.replace(MASK, mark)
        for line, text in zip(lines, shown, strict=True)
    )
