"""Adds what Typer lacks: option groups, and Go's boolean flags as helm-controller takes them."""

import contextlib
import dataclasses
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

import typer
import typer.core

BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


class GoFlagsCommand(typer.core.TyperCommand):
    """Also accepts each `--flag/--no-flag` pair as `--flag=true` and `--flag=false`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        negations = {p.opts[0]: p.secondary_opts[0] for p in self.params if p.secondary_opts}

        def rewritten(argument: str) -> str:
            flag, equals, value = argument.partition("=")
            if not equals or flag not in negations:
                return argument
            if value not in BOOLEANS:
                raise typer.BadParameter(f"{value!r} is not true or false", ctx, param_hint=flag)
            return flag if BOOLEANS[value] else negations[flag]

        return super().parse_args(ctx, [rewritten(argument) for argument in args])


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
        import asyncio  # `--help` does without it.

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


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """For a short command that keeps most of what it makes, so that collecting finds little."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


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
