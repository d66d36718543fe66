"""Putting `valuesFrom` and `spec.values` together, with the same result as Flux."""

import copy
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from helmrunner.api.helmrelease import ValuesReference
from helmrunner.formats import json_depth, yaml
from helmrunner.release.values import MIN_SECRET_DIGITS as MIN_SECRET_DIGITS
from helmrunner.release.values import Values, ValuesError, leaves, paths, secret_paths, set_path
from helmrunner.tools import limits

DEFAULT_KEY = "values.yaml"

_FIRST_EXPONENT = 1_000_000
_QUOTES = "'\""
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_SET_HINT = "; to take the data as one string, set literal: true"


class _Integer(int):
    """Marks a targetPath's integer, so that it can be found again after the merge."""


def compose(
    inline: dict[str, Any], contents: Iterable[tuple[ValuesReference, bytes]], *, namespace: str
) -> Values:
    """Merges the references and the inline values, which are not changed.

    `contents` has the data of each reference that exists, in order.
    """
    _check_depth(inline, "spec.values is")
    contents = list(itertools.islice(contents, limits.VALUES_REFERENCES + 1))
    check_references(len(contents))
    if has_paths := any(reference.target_path for reference, _ in contents):
        inline = copy.deepcopy(inline)
    data: dict[str, Any] = {}
    secrets: set[str] = set()
    inexact = {}
    size = from_secrets = 0
    for reference, content in contents:
        try:
            if reference.target_path:
                # The inline values are merged again at the end, so the write survives only where
                # it changes a container that this merge has left shared with them.
                data = merge(data, inline)
                read: Any = _assign(data, reference, content)
                _check_depth(data, "the values are")
            else:
                read = _document(content)
                data = merge(data, read)
            # A list index in a targetPath adds far more than was read.
            size += _size(read)
            _check_size(max(size, _size(data)) if "[" in reference.target_path else size)
        except ValuesError as error:
            raise unresolved(reference, str(error), namespace=namespace) from None
        if reference.kind == "Secret":
            secrets.update(leaves(read))
            from_secrets |= _paths_set(reference, content, read)
            if reference.target_path and _is_large_integer(content) and not reference.literal:
                inexact[reference.target_path] = content.decode().lstrip("+-")
    data = merge(data, inline)
    _check_size(_size(data))
    if _entries(data) > limits.VALUES_ENTRIES:
        raise ValuesError(f"the values have more than {limits.VALUES_ENTRIES:,} entries")
    integers = sorted(_take_integers(data, "")) if has_paths else []
    kept = set(leaves(data)) if inexact else set()
    surviving = tuple(path for path, digits in inexact.items() if digits in kept)
    return Values(data, frozenset(secrets), tuple(integers), surviving, from_secrets)


def check_references(count: int) -> None:
    if count > limits.VALUES_REFERENCES:
        raise ValuesError(f"spec.valuesFrom has more than {limits.VALUES_REFERENCES} references")


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merges maps, and replaces all else. What only one side has is shared, not copied."""
    merged = dict(base)
    for name, value in overrides.items():
        both_maps = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merge(merged[name], value) if both_maps else value
    return merged


def preserved(values: Mapping[str, Any], stored: Mapping[str, Any] | None) -> dict[str, Any]:
    """What `helm upgrade --reuse-values` stores, given the values of the current release.

    A null removes a stored value, but is itself stored where there was none. So after a removal,
    the next upgrade with the same values stores the null; from then on nothing changes.
    """
    result = dict(values)
    for name, old in (stored or {}).items():
        if name not in result:
            result[name] = old
        elif result[name] is None and old is not None:
            del result[name]
        elif isinstance(result[name], dict) and isinstance(old, dict):
            result[name] = preserved(result[name], old)
    return result


def unresolved(reference: ValuesReference, cause: str, *, namespace: str) -> ValuesError:
    kind = f"optional {reference.kind}" if reference.optional else reference.kind
    return ValuesError(
        f"could not resolve {kind} chart values reference '{namespace}/{reference.name}' "
        f"with key '{reference.values_key or DEFAULT_KEY}': {cause}"
    )


def _size(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


def _entries(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return len(value) + sum(map(_entries, value.values() if isinstance(value, dict) else value))


def _check_size(size: int) -> None:
    if size > limits.VALUES_BYTES:
        raise ValuesError(f"the values come to more than {limits.VALUES_BYTES // limits.MIB} MiB")


def _check_depth(values: dict[str, Any], subject: str) -> None:
    if json_depth.is_too_deep(values):
        raise ValuesError(f"{subject} nested more than {yaml.MAX_DEPTH} levels deep")


def _document(content: bytes) -> dict[str, Any]:
    try:
        document = yaml.load(content)
    except yaml.YAMLError as error:
        raise ValuesError(f"not valid YAML: {error}") from None
    if document is not None and not isinstance(document, dict):
        raise ValuesError("the data is not a YAML mapping; a single value needs a targetPath")
    return document or {}


def _assign(data: dict[str, Any], reference: ValuesReference, content: bytes) -> list[Any]:
    """Sets a targetPath. Returns the content, whole and in the pieces that it was split into."""
    # Go replaces each stray byte, Python each run of them.
    text = _STRAY_BYTE.sub("\ufffd", content.decode(errors="surrogateescape"))
    path = reference.target_path
    try:
        if reference.literal:
            pieces = set_path.assign(data, path, set_path.escape(text), convert=str)
        elif text and text[0] in _QUOTES and text[-1] == text[0]:
            pieces = set_path.assign(data, path, text.strip(_QUOTES), convert=str)
        else:
            # Integers go on Helm's command line, which is no place for a Secret's.
            convert = set_path.typed if reference.kind == "Secret" else _typed_and_marked
            pieces = set_path.assign(data, path, text, convert=convert)
    except ValuesError as error:
        has_syntax = not reference.literal and ("," in text or "{" in text)
        hint = _SET_HINT if has_syntax else ""
        raise ValuesError(f"cannot set targetPath '{path}': {error}{hint}") from None
    return [text, *pieces, *map(set_path.typed, pieces)]


def _paths_set(reference: ValuesReference, content: bytes, read: Any) -> int:
    if reference.target_path:
        try:
            _assign(read := {}, reference, content)
        except ValuesError:  # A path that ends in a dot is valid only beside other values.
            return secret_paths.ALL
    found = [path for path, _ in paths.settings_in(read)]
    if reference.target_path and len(found) > 1:
        found.append(secret_paths.SPLIT)
    return secret_paths.bits_of(found)


def _is_large_integer(content: bytes) -> bool:
    value = set_path.typed(content.decode(errors="replace"))
    return type(value) is int and abs(value) >= _FIRST_EXPONENT


def _typed_and_marked(text: str) -> object:
    value = set_path.typed(text)
    return _Integer(value) if type(value) is int else value


def _take_integers(container: dict[str, Any] | list[Any], path: str) -> Iterator[str]:
    """Makes each marked integer a plain one, and yields the assignment that sets it."""
    slots: Any = container
    for slot in container if isinstance(container, dict) else range(len(container)):
        value = slots[slot]
        if not isinstance(value, _Integer | dict | list):
            continue
        inner = f"{path}[{slot}]" if isinstance(slot, int) else f"{path}.{set_path.escape(slot)}"
        if isinstance(value, _Integer):
            slots[slot] = int(value)
            if "\0" not in inner:  # No argument can hold it.
                yield f"{inner[1:]}={int(value)}"
        else:
            yield from _take_integers(value, inner)
