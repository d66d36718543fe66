"""The structural OpenAPI schema of a model, as a CRD needs it."""

import types
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from helmrunner.api.base import Record, Schema, is_required
from helmrunner.api.meta import KubeObject, ReconciledStatus
from helmrunner.api.resources import Object

_SCALARS = {str: "string", int: "integer", bool: "boolean"}


def schema(kind: type[KubeObject]) -> Object:
    properties = {
        "apiVersion": _field(KubeObject.model_fields["api_version"]),
        "kind": _field(KubeObject.model_fields["kind"]),
        "metadata": {"type": "object"},
        "spec": _field(kind.model_fields["spec"]),
    }
    result = {"description": kind.__doc__, "type": "object", "properties": properties}
    if (field := kind.model_fields.get("status")) is None:
        # No condition could say that the spec is missing.
        return result | {"required": ["spec"]}
    properties["status"] = _field(field)
    if isinstance(status := field.get_default(call_default_factory=True), ReconciledStatus):
        # The default keeps a new object from looking reconciled to tools that wait for it.
        properties["status"]["default"] = status.dump()
    return result


def _field(field: FieldInfo) -> Object:
    result = {"description": " ".join((field.description or "").split()), **_type(field.annotation)}
    if isinstance(field.default, str) and field.default:
        result["default"] = field.default
    for marker in field.metadata:
        if isinstance(marker, Schema):
            result |= marker.keywords
    return result


def _type(annotation: Any) -> Object:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        (present,) = (argument for argument in arguments if argument is not types.NoneType)
        return _type(present)
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _type(arguments[0])}
    if origin is dict:
        if arguments[1] is Any:
            return {"x-kubernetes-preserve-unknown-fields": True}
        return {"type": "object", "additionalProperties": _type(arguments[1])}
    if issubclass(annotation, Record):
        return _record(annotation)
    return {"type": _SCALARS[annotation]}


def _record(model: type[Record]) -> Object:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    result: Object = {"type": "object"}
    if required := sorted(name for name, field in fields.items() if is_required(field)):
        result["required"] = required
    if model.rules:
        result["x-kubernetes-validations"] = [rule._asdict() for rule in model.rules]
    result["properties"] = {name: _field(fields[name]) for name in sorted(fields)}
    return result
