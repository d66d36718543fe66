"""The base of every model, and the markers from which its CRD schema is generated.

A model's docstring and its attributes' docstrings are what `kubectl explain` prints.
"""

from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from helmrunner.api import descriptions
from helmrunner.api.resources import Object

_ACRONYMS = {"openapi": "OpenAPI", "crds": "CRDs", "oidc": "OIDC"}


class Schema:
    """OpenAPI keywords of a field. The API server enforces them; parsing does not."""

    def __init__(self, *, required: bool = False, **keywords: object) -> None:
        self.required = required
        self.keywords = keywords


class Rule(NamedTuple):
    """A CEL expression that the API server checks, and what it says when that is false."""

    rule: str
    message: str


Duration = Annotated[str, Schema(pattern=r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$")]
Time = Annotated[str, Schema(format="date-time")]
Int64 = Annotated[int, Schema(format="int64")]
Name = Annotated[str, Schema(minLength=1, maxLength=253)]
NamespaceName = Annotated[str, Schema(minLength=1, maxLength=63)]


def empty_list() -> list[Any]:
    """A default factory. For `list` itself, pydantic would parse a signature at every start."""
    return []


def _camel_case(attribute: str) -> str:
    first, *others = attribute.split("_")
    return first + "".join(_ACRONYMS.get(word, word.capitalize()) for word in others)


class Record(BaseModel):
    """Frozen data with a JSON form. Derive from `Model`, unless a field is named `replace`."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=_camel_case,
        populate_by_name=True,
        extra="ignore",
        defer_build=True,
        # `use_attribute_docstrings` would parse each model's source at every start.
        json_schema_extra=descriptions.add_to_json_schema,
        # Errors reach logs and conditions, and the input may hold a release's values.
        hide_input_in_errors=True,
    )

    rules: ClassVar[tuple[Rule, ...]] = ()

    @classmethod
    def parse(cls, data: Object) -> Self:
        return cls.model_validate(data)

    def dump(self) -> Object:
        """The JSON form, in field order, without the optional fields that are unset or empty."""
        return {
            alias: _dump(value)
            for attribute, alias, empty in _layout(type(self))
            if (value := getattr(self, attribute)) is not None and value != empty
        }


class Model(Record):
    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        if unknown := changes.keys() - _attributes(type(self)):
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)


def is_required(field: FieldInfo) -> bool:
    """Whether the schema requires the field, which it may do although the model has a default."""
    return field.is_required() or any(isinstance(m, Schema) and m.required for m in field.metadata)


@cache
def _attributes(model: type[Record]) -> frozenset[str]:
    return frozenset(model.model_fields)


@cache
def _layout(model: type[Record]) -> list[tuple[str, str, object]]:
    """Each field's attribute, its JSON name, and the value at which it is left out."""
    layout = []
    for attribute, field in model.model_fields.items():
        default = None if is_required(field) else field.get_default(call_default_factory=True)
        empty = default if not default or isinstance(default, Record) else None
        layout.append((attribute, field.alias or attribute, empty))
    return layout


def _dump(value: object) -> object:
    if isinstance(value, dict):
        return {key: _dump(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_dump(item) for item in value]
    return value.dump() if isinstance(value, Record) else value
