"""The decorator that turns a function into a command. It adds option groups, which Typer lacks."""

import asyncio
import dataclasses
import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import typer


def command(function: Callable[..., Any]) -> Callable[..., None]:
    """Replaces each parameter whose type is a dataclass with that dataclass's fields.

    Typer and other callers see the flat signature, and `function` receives the dataclasses.
    It may be asynchronous, and may return the exit code.
    """
    declared = inspect.signature(function).parameters
    flat: dict[str, Parameter] = {}
    for each in declared.values():
        for parameter in _expand(each):
            flat.pop(parameter.name, None)  # An option of two groups is listed with the later one.
            flat[parameter.name] = parameter.replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature(list(flat.values()))

    def call(*args: Any, **kwargs: Any) -> None:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        result = function(**{name: _value(p, bound.arguments) for name, p in declared.items()})
        code = asyncio.run(result) if inspect.iscoroutine(result) else result
        if code is not None:
            raise typer.Exit(code)

    functools.update_wrapper(call, function)
    del vars(call)["__wrapped__"]  # It would make `call` look asynchronous to `inspect.unwrap`.
    vars(call)["__signature__"] = signature
    call.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return call


def _expand(parameter: Parameter) -> list[Parameter]:
    """The parameters of a group. A field's metadata may give its parameter another name."""
    if not dataclasses.is_dataclass(parameter.annotation):
        return [parameter]
    return [
        parameter.replace(
            name=each.metadata.get("name", each.name), annotation=each.type, default=each.default
        )
        for each in dataclasses.fields(parameter.annotation)
    ]


def _value(parameter: Parameter, arguments: dict[str, Any]) -> Any:
    values = [arguments[each.name] for each in _expand(parameter)]
    is_group = dataclasses.is_dataclass(parameter.annotation)
    return parameter.annotation(*values) if is_group else values[0]
