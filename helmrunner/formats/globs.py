"""The glob patterns of Go's `path` package, of doublestar, and of Flux's envsubst."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import re2

Dialect = Literal["path", "doublestar", "envsubst"]
"""doublestar adds `**`, `{a,b}` and `[!a]`. In envsubst, every wildcard matches a slash too."""

_MEMBER = r"(?:\\.|[^-\]\\])"
_TOKEN = re.compile(rf"\\.|\[\^?+(?:{_MEMBER}(?:-{_MEMBER})?)+\]|.", re.DOTALL)
_DOUBLESTAR_TOKEN = re.compile(
    r"\\.|\[(?:\\.|[^\]\\])+\]|(?<![^/{,])\*\*(?:/|(?![^,}]))|/\*\*(?![^,}])|.", re.DOTALL
)
_WILDCARDS = {"*": "[^/]*", "?": "[^/]", "**": ".*", "**/": "(?:.*/)?", "/**": "(?:/.*)?"}
_OPTIONS = re2.Options()
_OPTIONS.dot_nl, _OPTIONS.log_errors = True, False


class InvalidGlob(ValueError):
    def __init__(self, pattern: str) -> None:
        super().__init__(f"'{pattern}' is not a valid glob")


def matcher(pattern: str, dialect: Dialect) -> Callable[[str], bool]:
    doublestar, parts, depth = dialect == "doublestar", [], 0
    wildcards = {"*": ".*", "?": "."} if dialect == "envsubst" else _WILDCARDS
    for token in (_DOUBLESTAR_TOKEN if doublestar else _TOKEN).findall(pattern):
        if token in ("[", "\\"):
            raise InvalidGlob(pattern)
        if doublestar and (token == "{" or (depth and token in ",}")):
            depth += {"{": 1, "}": -1}.get(token, 0)
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif token.startswith("["):
            parts.append(_character_class(token[1:-1], "^!" if doublestar else "^"))
        else:
            parts.append(wildcards.get(token) or literal(token[-1]))
    expression = "".join(parts)
    try:
        _compiled(expression)
    except re2.error:
        raise InvalidGlob(pattern) from None
    return lambda text: fullmatch(expression, text) is not None


def literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def fullmatch(expression: str, text: str) -> Any:
    """RE2 matches, because a few wildcards can make `re` backtrack for hours."""
    return _compiled(expression).fullmatch(text.encode(errors="replace").decode())


def _character_class(text: str, negations: str) -> str:
    negated = text[0] in negations
    members = re.findall(r"\\.|.", text[negated:], re.DOTALL)
    ranges = "".join(each if each == "-" else literal(each[-1]) for each in members)
    return f"[{'^' * negated}{ranges}]"


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    return re2.compile(expression, _OPTIONS)
