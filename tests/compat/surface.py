"""Describes what programs can rely on: modules, names, signatures, flags and routes.

To record a release, run this file with that release's checkout on PYTHONPATH:

    PYTHONPATH=CHECKOUT python tests/compat/surface.py > tests/compat/releases/COMMIT.json
"""

import ast
import enum
import functools
import importlib
import inspect
import json
import sys
from collections.abc import Hashable
from pathlib import Path
from unittest import mock

import pydantic
import typer

import helmrunner

_MARKS = {"POSITIONAL_ONLY": "/", "VAR_POSITIONAL": "*", "KEYWORD_ONLY": ":", "VAR_KEYWORD": "**"}


def signature(function):
    """The calling convention, then each parameter: `:a` is keyword-only, and `a=` is optional."""
    plain = inspect.unwrap(function)
    is_async = inspect.iscoroutinefunction(plain) or inspect.isasyncgenfunction(plain)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # An exception that inherits its constructor has no signature.
        return "def *args"
    words = [
        _MARKS.get(each.kind.name, "") + each.name + ("" if each.default is each.empty else "=")
        for each in parameters
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    return " ".join(["async" if is_async else "def", *words])


def describe(value):
    """A signature, a class's members, the text of one of our annotations, or `value`."""
    if inspect.isclass(value) and _is_ours(value):
        return members(value)
    if inspect.isroutine(value) or (callable(value) and hasattr(value, "__wrapped__")):
        return signature(value)
    return value if isinstance(value, str) and "helmrunner.io/" in value else "value"


def members(cls):
    """A class's constructor as `()`, the built-in types that it is as `is`, and its members."""
    if issubclass(cls, pydantic.BaseModel):
        cls.model_rebuild()  # A model has no signature until its first use builds it.
    # Newer Pythons show only `*values` as the signature of an enumeration.
    found = {"()": signature(type(cls).__call__ if issubclass(cls, enum.Enum) else cls)}
    found["is"] = [base.__name__ for base in cls.__mro__[:-1] if base.__module__ == "builtins"]
    found["is"] += ["Hashable"] * issubclass(cls, Hashable)
    for base in filter(_is_ours, reversed(cls.__mro__)):
        attributes = [*_assigned(base), *inspect.get_annotations(base)]
        found |= dict.fromkeys(attributes, "value")
        for name in filter(_is_public, list(vars(base))):
            member = getattr(base, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            found[name] = signature(member) if is_method else "value"
    return {name: found[name] for name in sorted(found) if _is_public(name)}


def commands():
    """Each command's flags and arguments, with the number of values and the variable of each."""
    from helmrunner.cli import main

    def walk(name, command):
        parameters = {}
        for position, each in enumerate(p for p in command.params if p.opts[0][0] != "-"):
            parameters[f"argument {position}"] = _parameter(each)
        for each in command.params:
            flags = [flag for flag in each.opts + each.secondary_opts if flag[0] == "-"]
            parameters |= dict.fromkeys(flags, _parameter(each))
        yield name, parameters
        for word, child in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {word}", child)

    return dict(walk("helmrunner", typer.main.get_command(main._application())))


def routes():
    """Each route's parameters and each schema's fields. True marks those that are required."""
    from helmrunner.server import app

    document = app.create(mock.MagicMock()).openapi()
    found = {
        f"{method.upper()} {path}": {
            f"{each['in']} {each['name']}": each["required"] for each in route.get("parameters", [])
        }
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    }
    for name, schema in document["components"]["schemas"].items():
        found[f"schema {name}"] = dict.fromkeys(schema.get("properties", ()), False)
    return found


def _parameter(parameter):
    values = 0 if getattr(parameter, "is_flag", False) else parameter.nargs
    words = [f"values={values}", *["repeats"] * parameter.multiple]
    words += ["required"] * parameter.required + [f"${parameter.envvar}"] * bool(parameter.envvar)
    return " ".join(words)


def _is_ours(cls):
    return cls.__module__.startswith("helmrunner.")


def _is_public(name):
    if name.startswith("__"):
        return name in ("__aenter__", "__enter__", "__call__", "__iter__", "__len__", "__bool__")
    return not name.startswith(("_", "model_"))


@functools.cache
def _statements(module):
    return ast.parse(inspect.getsource(module)).body


def _assigned(cls):
    """The attributes that a class's methods set on `self`."""
    for statement in _statements(sys.modules[cls.__module__]):
        if isinstance(statement, ast.ClassDef) and statement.name == cls.__name__:
            for node in ast.walk(statement):
                is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_set and getattr(node.value, "id", "") == "self":
                    yield node.attr


def _defined(module):
    yield from vars(module).get("__all__", ())
    for statement in _statements(module) if Path(module.__file__).stat().st_size else ():
        if isinstance(statement, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            for target in getattr(statement, "targets", None) or [statement.target]:
                yield from (n.id for n in ast.walk(target) if isinstance(n, ast.Name))


def _modules():
    root = Path(helmrunner.__file__).parent
    for path in sorted(root.rglob("*.py")):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        name = name.removesuffix(".__init__")
        if "._" not in name:
            module = importlib.import_module(name)
            names = filter(_is_public, _defined(module))
            yield name, {each: describe(getattr(module, each)) for each in names}


if __name__ == "__main__":
    parts = {"modules": dict(_modules()), "commands": commands(), "routes": routes()}
    lines = {
        part: ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items())
        for part, rows in parts.items()
    }
    print("{" + ",\n".join(f'"{part}": {{\n{rows}\n}}' for part, rows in lines.items()) + "}")
