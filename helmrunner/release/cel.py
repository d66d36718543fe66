"""CEL expressions, with the extensions that Flux turns on."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_EXTENSIONS = "extensions: [{name: optional}, {name: strings}, {name: sets}, {name: encoders}]"
_STATUS_CODE = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class InvalidExpression(ValueError):
    """The text is not CEL, so only a change to it can help."""


class EvaluationError(Exception):
    """The expression gives no boolean for these variables, as when a field is missing."""


@dataclass(frozen=True)
class Expression:
    text: str
    _program: Any = field(repr=False, compare=False)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def compile(text: str) -> "Expression":
        """Checks the syntax only: the variables and their types are known when it runs."""
        try:
            return Expression(text, _environment().compile(text, disable_check=True))
        except RuntimeError as error:
            raise InvalidExpression(
                f"failed to parse the CEL expression '{text}': {_reason(error)}"
            ) from None

    def is_true(self, variables: Mapping[str, Any]) -> bool:
        try:
            result = self._program.eval(data=variables)
            kind, value = result.type().name(), result.value()
        except RuntimeError as error:
            raise self._failure(_reason(error)) from None
        if kind == "BOOL":
            return bool(value)
        if kind == "ERROR":
            raise self._failure(_reason(value))
        raise self._failure(f"it gives a value of type {kind.lower()}, not a boolean")

    def _failure(self, reason: str) -> EvaluationError:
        return EvaluationError(f"failed to evaluate the CEL expression '{self.text}': {reason}")


@functools.cache
def _environment() -> Any:
    # The library takes 10 MB, and most controllers never see an expression.
    from cel_expr_python import cel

    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS))


def _reason(error: object) -> str:
    """Without the status code, and without the lines that draw an arrow under the fault."""
    return _STATUS_CODE.sub("", str(error).partition("\n")[0])
