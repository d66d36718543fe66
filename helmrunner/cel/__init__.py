"""CEL expressions, with the extensions that Flux turns on.

Every call waits for a child process, so coroutines go through `cel.threads`.
"""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache

from helmrunner.cel import client

_REMEMBERED_SECONDS = 600.0
_QUICK_PROCESSOR_SECONDS = 0.03
_QUICK_TOTAL_SECONDS = 0.5
"""The time for all expressions of one `quick_only` block, since a release may have thousands."""

_Key = tuple[str, str]
"""An expression's text, and the namespace whose objects it was evaluated on."""


class InvalidExpression(ValueError):
    """The text is not CEL, so only a change to it can help."""


class EvaluationError(Exception):
    """The expression gives no boolean for these variables, as when a field is missing."""


class NotQuick(Exception):
    """An expression needs more than `quick_only` allows."""


class _Overruns:
    """The expressions that have lately exceeded a worker's limit, and which limit it was."""

    def __init__(self) -> None:
        self._entries: TTLCache[_Key, str] = TTLCache(math.inf, _REMEMBERED_SECONDS)
        self._lock = threading.Lock()

    def add(self, key: _Key, why: str) -> None:
        with self._lock:
            self._entries[key] = why

    def why(self, key: _Key) -> str:
        with self._lock, contextlib.suppress(KeyError):
            return self._entries[key]
        return ""


_worker, _barred = client.Worker(), _Overruns()
_quick_worker, _slow = client.Worker(_QUICK_PROCESSOR_SECONDS), _Overruns()
_quick_until: ContextVar[float | None] = ContextVar("quick_until", default=None)


@contextlib.contextmanager
def quick_only() -> Iterator[None]:
    """Evaluates in a process for cheap expressions only. A costly one raises `NotQuick`."""
    token = _quick_until.set(time.monotonic() + _QUICK_TOTAL_SECONDS)
    try:
        yield
    finally:
        _quick_until.reset(token)


@dataclass(frozen=True)
class Expression:
    text: str

    @staticmethod
    def compile(text: str, *, objects: tuple[str, ...] = ()) -> "Expression":
        """Checks the syntax. `objects` names all variables, and has the types checked too."""
        if fault := _fault(text, objects):
            raise InvalidExpression(f"failed to parse the CEL expression '{text}': {fault}")
        return Expression(text)

    def is_true(self, variables: Mapping[str, Any], *, namespace: str = "") -> bool:
        """Evaluates the expression. One that is too costly is barred in that `namespace` only."""
        key = self.text, namespace
        try:
            answer = _barred.why(key) or _ask(key, variables)
        except client.TooCostly as error:
            answer = str(error)
            _barred.add(key, answer)
        except OSError as error:
            answer = str(error)
        if isinstance(answer, str):
            raise EvaluationError(f"failed to evaluate the CEL expression '{self.text}': {answer}")
        return answer


@functools.lru_cache(maxsize=1024)
def _fault(text: str, objects: tuple[str, ...]) -> str:
    try:
        answer = _ask((text, ""), None, objects)
    except client.TooCostly as error:
        return str(error)
    return answer if isinstance(answer, str) else ""


def _ask(
    key: _Key, variables: Mapping[str, Any] | None, objects: tuple[str, ...] = ()
) -> bool | str:
    if (until := _quick_until.get()) is None:
        return _worker.ask(key[0], variables, objects=objects)
    if time.monotonic() < until and not _slow.why(key):
        try:
            return _quick_worker.ask(key[0], variables, objects=objects)
        except client.TooCostly as error:
            _slow.add(key, str(error))
    raise NotQuick
