"""The program that parses and evaluates CEL. It imports nothing of helmrunner, to start fast.

It reads pickled (text, variables) and answers each with a line of JSON. The kernel ends it when
an expression passes a limit, since the library cannot be interrupted.
"""

import contextlib
import functools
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


def main(seconds: float, memory: int) -> None:
    _environment()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # On macOS, or under a lower limit already.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    while True:
        try:
            text, variables = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = _answer(text, variables)
        except MemoryError:
            signal.raise_signal(signal.SIGABRT)  # As the library does in most places.
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), flush=True)


def _answer(text: str, variables: Mapping[str, Any] | None) -> bool | str:
    """The value, or why there is none. Without variables, True says that the text parses."""
    try:
        program = _compiled(text)
        if variables is None:
            return True
        result = program.eval(data=variables)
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
def _environment() -> Any:
    from cel_expr_python import cel

    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS))


def _reason(error: object) -> str:
    """Without the status code, and without the lines that draw an arrow under the fault."""
    return _STATUS_CODE.sub("", str(error).partition("\n")[0])[:_REASON_CHARACTERS]


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
