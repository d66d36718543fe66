"""The program that parses and evaluates CEL. It imports nothing of helmrunner, to start fast.

It reads pickled (text, variables, objects) and answers each with a line of JSON. The kernel ends
it when an expression passes a limit, since the library cannot be interrupted.
"""

import contextlib
import functools
import itertools
import json
import pickle
import re
import resource
import signal
import sys
from collections.abc import Mapping
from typing import Any

_EXTENSIONS = "extensions: [{name: optional}, {name: strings}, {name: sets}, {name: encoders}]"
_STATUS_CODE = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")
_REASON_CHARACTERS = 500
_COMPARISONS = ("_<_", "_<=_", "_>_", "_>=_")
_QUOTES = ("'" * 3, '"' * 3, "'", '"')
_STRING = "|".join(
    [rf"[rR]{q}(?:(?!{q}).)*{q}" for q in _QUOTES]
    + [rf"{q}(?:\\.|(?!{q})[^\\])*{q}" for q in _QUOTES]
)
_CONSTANT_CALL = re.compile(
    # Comments and other strings are matched only so that their content is skipped.
    rf"((?:\.\s*matches|(?<![\w.])(?:duration|timestamp|u?int|double))\(\s*(?>{_STRING})\s*\))"
    rf"|//[^\n]*|{_STRING}",
    re.DOTALL,
)


def main(seconds: float, memory: int) -> None:
    _answer("true", {})  # The library's start is not charged to the first expression.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # This fails on macOS, or under a lower limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    while True:
        try:
            text, variables, objects = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = _check(text, objects) if variables is None else _answer(text, variables)
        except MemoryError:
            signal.raise_signal(signal.SIGABRT)  # The library aborts in most such places too.
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), flush=True)


def _check(text: str, objects: tuple[str, ...]) -> bool | str:
    """True, or why the text does not compile. Types are checked only if there are `objects`."""
    try:
        program = _environment(objects).compile(text) if objects else _compiled(text)
    except RuntimeError as error:
        return _reason(error)
    if objects and (kind := program.return_type().name().lower()) != "bool":
        advice = "; compare a field, as in '... == true'" if kind == "dyn" else ""
        return f"its type is {kind}, not bool{advice}"
    # Flux works out constant patterns and conversions as it compiles. This library does not.
    for call in filter(None, _CONSTANT_CALL.findall(text)):
        whole = f"''{call}" if call.startswith(".") else call
        if isinstance(fault := _answer(f"[{whole}].size() == 1", {}), str):
            return f"{call.lstrip('.')}: {fault}"[:_REASON_CHARACTERS]
    return True


def _answer(text: str, variables: Mapping[str, Any]) -> bool | str:
    """The value, or why there is none."""
    try:
        result = _compiled(text).eval(data=variables)
        kind = result.type().name()
        if kind == "BOOL":
            return bool(result.value())
        if kind == "ERROR":
            return _reason(result.value())
    except RuntimeError as error:
        return _reason(error)
    return f"it gives a value of type {kind.lower()}, not a boolean"


@functools.lru_cache(maxsize=128)
def _compiled(text: str) -> Any:
    return _environment().compile(text, disable_check=True)


@functools.cache
def _environment(objects: tuple[str, ...] = ()) -> Any:
    from cel_expr_python import cel

    if not objects:
        return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS))
    # The library compares numbers of different types, as Flux does, but its checker refuses to.
    types = cel.Type
    pairs = list(itertools.product((types.INT, types.UINT, types.DOUBLE), repeat=2))
    others = (types.BOOL, types.STRING, types.BYTES, types.TIMESTAMP, types.DURATION)
    pairs += [(each, each) for each in others]
    functions = [
        cel.FunctionDecl(
            name, [cel.Overload(f"{name}{n}", types.BOOL, pair) for n, pair in enumerate(pairs)]
        )
        for name in _COMPARISONS
    ]
    replaced = json.dumps({"exclude_functions": [{"name": name} for name in _COMPARISONS]})
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"{_EXTENSIONS}\nstdlib: {replaced}"),
        variables=dict.fromkeys(objects, types.Map(types.STRING, types.DYN)),
        functions=functions,
    )


def _reason(error: object) -> str:
    """The error's text, without its status code and the lines that point at the position."""
    return _STATUS_CODE.sub("", str(error).partition("\n")[0])[:_REASON_CHARACTERS]


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
