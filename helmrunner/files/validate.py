"""Validates an object against its schema, so that a mistake is reported with its line."""

import base64
import difflib
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from helmrunner.api import openapi
from helmrunner.api.artifact_generator import ArtifactGenerator
from helmrunner.api.kustomization import KUSTOMIZATION, Kustomization
from helmrunner.api.kustomize import Selector
from helmrunner.api.resources import Object
from helmrunner.files.kinds import MODELS, RESOURCES
from helmrunner.formats.yaml import FieldPath
from helmrunner.sources.manifests.documents import Document, has_ciphertext
from helmrunner.sources.manifests.errors import ManifestError

_MODELS = MODELS | {model.resource.kind: model for model in (Kustomization, ArtifactGenerator)}
_RESOURCES = RESOURCES | {kind: model.resource for kind, model in _MODELS.items()}
_BOOLEAN: Object = {"type": "boolean"}
_STRING: Object = {"type": "string"}
_STRINGS: Object = {"type": "object", "additionalProperties": _STRING}
_ENCODED: Object = {"type": "object", "additionalProperties": {**_STRING, "format": "byte"}}
# Marks the fields that the API server adds, which `kubectl get -o yaml` saves too.
_DROPPED: Object = {"dropped": True}
_SERVER_METADATA = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences", "generateName"),
    "finalizers",
)
_METADATA = {"name": _STRING, "namespace": _STRING, "labels": _STRINGS, "annotations": _STRINGS}
_METADATA |= dict.fromkeys(_SERVER_METADATA, _DROPPED)
_CORE_FIELDS: dict[str, Object] = {
    "Namespace": {"spec": {}},
    "ConfigMap": {"data": _STRINGS, "binaryData": _ENCODED, "immutable": _BOOLEAN},
    "Secret": {"data": _ENCODED, "stringData": _STRINGS, "type": _STRING, "immutable": _BOOLEAN},
}
_REMOVED_FIELDS = {
    "patchesStrategicMerge": "patches",
    "patchesJson6902": "patches",
    "valuesFile": "valuesFiles",
}
_TYPES: dict[type, tuple[str, str]] = {
    dict: ("object", "a mapping"),
    list: ("array", "a list"),
    str: ("string", "a string"),
    bool: ("boolean", "true or false"),
    int: ("integer", "a whole number"),
    float: ("number", "a decimal number"),
    type(None): ("null", "empty"),
}


def checked(document: Document) -> Object:
    """The object without null fields and those that the server writes, or a ManifestError."""
    body, kind = document.body, document.body["kind"]
    schema = _schema(kind, old=body["apiVersion"] != _RESOURCES[kind].api_version)
    obj: Object = _check(body, schema, (), document)
    spec = obj.get("spec") if kind == "HelmRelease" else None
    if isinstance(spec, dict) and ("chart" in spec) == ("chartRef" in spec):
        raise _error(document, ("spec",), "needs exactly one of chart and chartRef")
    return obj


@cache
def _schema(kind: str, *, old: bool) -> Object:
    common = {"apiVersion": _STRING, "kind": _STRING, "metadata": _object(_METADATA)}
    common |= {"status": _DROPPED, "sops": _DROPPED}
    if kind in _CORE_FIELDS:
        return _object(common | _CORE_FIELDS[kind])
    spec = openapi.schema(_MODELS[kind])["properties"]["spec"]
    fields = spec["properties"]
    if kind == "HelmRelease":
        fields["values"] = {"type": "object"}
    if old:
        _add_removed_fields(kind, fields)
    return _object(common | {"spec": spec}, "spec")


def _object(properties: Object, *required: str) -> Object:
    return {"type": "object", "properties": properties, "required": required}


def _add_removed_fields(kind: str, fields: Object) -> None:
    if kind == "GitRepository":
        fields |= {"gitImplementation": _STRING}
    if kind == "HelmChart":
        fields |= {"valuesFile": _STRING}
    if kind in ("GitRepository", "HelmChart", "Bucket"):
        fields.setdefault("accessFrom", _DROPPED)
    mappings = {"type": "array", "items": {"type": "object"}}
    selector = {str(field.alias): _STRING for field in Selector.model_fields.values()}
    entry = {"patch": mappings, "target": _object(selector)}
    operations = {"type": "array", "items": _object(entry, *entry)}
    patches = {"patchesStrategicMerge": mappings, "patchesJson6902": operations}
    if kind == KUSTOMIZATION.kind:
        fields |= patches | {"validation": _DROPPED}
    if kind == "HelmRelease":
        fields["chart"]["properties"]["spec"]["properties"]["valuesFile"] = _STRING
        fields["postRenderers"]["items"]["properties"]["kustomize"]["properties"] |= patches


def _check(value: Any, schema: Object, path: FieldPath, document: Document) -> Any:
    if "type" not in schema:
        return value
    if isinstance(value, str) and ("${" in value or has_ciphertext(value)):
        return value  # The final value is not known yet.
    found, in_words = _TYPES[type(value)]
    if found != schema["type"]:
        wanted = dict(_TYPES.values())[schema["type"]]
        if _is_duration(schema):
            raise _error(document, path, "must be a duration with a unit, like 30s, 5m or 1h30m")
        quotable = wanted == "a string" and isinstance(value, int | float)
        hint = "; put it in quotes" if quotable else ""
        in_words = "a boolean" if found == "boolean" else in_words
        raise _error(document, path, f"must be {wanted}, not {in_words}{hint}")
    if isinstance(value, list):
        return [_check(item, schema["items"], (*path, n), document) for n, item in enumerate(value)]
    if isinstance(value, dict):
        return _mapping(value, schema, path, document)
    if isinstance(value, str) and (problem := _string_problem(value, schema)):
        raise _error(document, path, problem)
    return value


def _mapping(value: Object, schema: Object, path: FieldPath, document: Document) -> Object:
    if entry := schema.get("additionalProperties"):
        filled = {key: "" if item is None else item for key, item in value.items()}
        return {key: _check(item, entry, (*path, key), document) for key, item in filled.items()}
    if "properties" not in schema:
        return value
    fields, result = schema["properties"], {}
    for key, item in value.items():
        if key not in fields:
            hint = _suggestion(key, schema, path, document)
            raise _error(document, (*path, key), f"is not a field{hint}")
        if item is not None and fields[key] is not _DROPPED:
            result[key] = _check(item, fields[key], (*path, key), document)
    for key in schema.get("required", ()):
        if key not in result and "default" not in fields[key]:
            raise _error(document, (*path, key), "is missing")
    return result


def _string_problem(value: str, schema: Object) -> str:
    if value not in schema.get("enum", [value]):
        return f"must be one of {', '.join(schema['enum'])}"
    if not re.search(schema.get("pattern", ""), value):
        if _is_duration(schema):
            units = "30s, 5m or 1h30m" if "|h" in schema["pattern"] else "30s or 90m"
            return f"is not a valid duration; write it like {units}"
        return f"must match {schema['pattern']}"
    if len(value) < schema.get("minLength", 0):
        return "must not be empty"
    if len(value) > schema.get("maxLength", len(value)):
        return f"is longer than {schema['maxLength']} characters"
    if schema.get("format") == "byte":
        try:
            base64.b64decode(re.sub("[\r\n]", "", value), validate=True)
        except ValueError:
            return "is not base64"
    return ""


def _is_duration(schema: Object) -> bool:
    return "(ms|s|m" in schema.get("pattern", "")


def _suggestion(key: str, schema: Object, path: FieldPath, document: Document) -> str:
    if _REMOVED_FIELDS.get(key) in schema["properties"]:
        return f" of this API version; use '{_REMOVED_FIELDS[key]}'"
    names = {name.casefold(): name for name in schema["properties"]}
    for close in difflib.get_close_matches(key[:60].casefold(), names, n=1, cutoff=0.75):
        return f"; did you mean '{names[close]}'?"
    # A field that is spelt well is probably indented badly.
    places = [p for p in _places(_schema(document.body["kind"], old=False), ()) if p[-1] == key]
    if places:
        nearest = max(places, key=lambda p: (sum(map(path.__contains__, p)), -len(p)))
        return f"; did you mean '{'.'.join(nearest)}'?"
    return ""


def _places(schema: Object, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield (*path, name)
        yield from _places(field, (*path, name))


def _error(document: Document, path: FieldPath, problem: str) -> ManifestError:
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
    name = f"{document.body['kind']} '{document.body['metadata']['name']}'"
    return document.error(f"{name}: {field} {problem}", *path)
