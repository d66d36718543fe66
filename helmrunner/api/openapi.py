"""The structural OpenAPI schema of a model, as a CRD needs it."""

import types
from typing import Any, Literal, Union, get_args, get_origin

from helmrunner.api import descriptions
from helmrunner.api.base import Record, Schema, is_required
from helmrunner.api.meta import KubeObject, ReconciledStatus
from helmrunner.api.resources import Object

_SCALARS = {str: "string", int: "integer", bool: "boolean"}


def schema(kind: type[KubeObject]) -> Object:
    properties = {
        "apiVersion": _field(KubeObject, "api_version"),
        "kind": _field(KubeObject, "kind"),
        "metadata": {"type": "object"},
        "spec": _field(kind, "spec"),
    }
    result = {"description": kind.__doc__, "type": "object", "properties": properties}
    if (field := kind.model_fields.get("status")) is None:
        # No condition could say that the spec is missing.
        return result | {"required": ["spec"]}
    properties["status"] = _field(kind, "status")
    if isinstance(status := field.get_default(call_default_factory=True), ReconciledStatus):
        # The default keeps a new object from looking reconciled to tools that wait for it.
        properties["status"]["default"] = status.dump()
    return result


def _field(model: type[Record], attribute: str) -> Object:
    field, description = model.model_fields[attribute], descriptions.of(model, attribute)
    result = {"description": " ".join(description.split()), **_type(field.annotation)}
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
    fields = model.model_fields
    attributes = {field.alias or attribute: attribute for attribute, field in fields.items()}
    result: Object = {"type": "object"}
    if required := sorted(name for name in attributes if is_required(fields[attributes[name]])):
        result["required"] = required
    if model.rules:
        result["x-kubernetes-validations"] = [rule._asdict() for rule in model.rules]
    result["properties"] = {name: _field(model, attributes[name]) for name in sorted(attributes)}
    return result
