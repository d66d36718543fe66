"""CEL expressions, with the extensions that Flux turns on."""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from helmrunner.release import cel_process

_BARRED_SECONDS = 600.0

_worker = cel_process.Worker()
_barred: dict[tuple[str, str], tuple[float, str]] = {}
"""Until when and why. Each try of a costly expression holds up all other work."""


class InvalidExpression(ValueError):
    """The text is not CEL, so only a change to it can help."""


class EvaluationError(Exception):
    """The expression gives no boolean for these variables, as when a field is missing."""


@dataclass(frozen=True)
class Expression:
    text: str

    @staticmethod
    def compile(text: str) -> "Expression":
        """Checks the syntax only: the variables and their types are known when it runs."""
        if fault := _syntax_fault(text):
            raise InvalidExpression(f"failed to parse the CEL expression '{text}': {fault}")
        return Expression(text)

    def is_true(self, variables: Mapping[str, Any], *, namespace: str = "") -> bool:
        """What is too costly on one `namespace`'s objects is still tried on the others'."""
        key, now = (self.text, namespace), time.monotonic()
        for expired in [each for each, (until, _) in _barred.items() if until < now]:
            _barred.pop(expired, None)
        try:
            answer = _barred[key][1] if key in _barred else _worker.ask(self.text, variables)
        except cel_process.TooCostly as error:
            answer = str(error)
            _barred[key] = now + _BARRED_SECONDS, answer
        except OSError as error:
            answer = str(error)
        if isinstance(answer, str):
            raise EvaluationError(f"failed to evaluate the CEL expression '{self.text}': {answer}")
        return answer


@functools.lru_cache(maxsize=1024)
def _syntax_fault(text: str) -> str:
    try:
        answer = _worker.ask(text, None)
    except cel_process.TooCostly as error:
        return str(error)
    return answer if isinstance(answer, str) else ""
