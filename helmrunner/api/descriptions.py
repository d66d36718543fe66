"""The docstrings of a model's attributes, which are read from its source only for a schema."""

import ast
import inspect
import itertools
import sys
from functools import cache
from typing import Any

from pydantic import BaseModel


def of(model: type[BaseModel], attribute: str) -> str:
    """The docstring in the nearest class that declares the attribute. Empty if it has none."""
    for each in model.__mro__:
        if attribute in inspect.get_annotations(each):
            return _in_module(each.__module__).get((each.__name__, attribute), "")
    return ""


def add_to_json_schema(schema: dict[str, Any], model: type[BaseModel]) -> None:
    properties = schema.get("properties", {})
    for attribute, field in model.model_fields.items():
        found = properties.get(field.alias, properties.get(attribute))
        if found is not None and (description := of(model, attribute)):
            found.setdefault("description", description)


@cache
def _in_module(name: str) -> dict[tuple[str, str], str]:
    """The docstrings by class and attribute."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[name]))
    except (OSError, TypeError):  # A model that was typed at a prompt has no source.
        return {}
    found = {}
    for owner in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for pair in itertools.pairwise(owner.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(attribute)), ast.Expr(ast.Constant(str(text))):
                    found[owner.name, attribute] = inspect.cleandoc(text)
    return found
