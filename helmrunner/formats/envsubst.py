"""Flux's envsubst. It resembles a shell's parameter expansion, and differs in many details."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from helmrunner.formats import globs

_START = re.compile(r"\$[${]")
_NAME = re.compile(r"\w+")
_OPERATOR = re.compile(r":?=|:[-?+]|:(?=[\x00-\x7f])|[,^]{1,2}|/[/#%]?|##?|%%?")
_TEXT = re.compile(r"(?:(?!\$\{)[^}])++")
_OFFSET = re.compile(r"(?:(?!\$\{)[^:}])++")
_ESCAPE = re.compile(r"\$\$|\\[/\\]")
_OLD, _NEW = (re.compile(rf"(?:{_ESCAPE.pattern}|(?!\$\{{)[^{end}])++") for end in "/}")
_COLONS, _SLASHES = re.compile(":+"), re.compile("/+")
_INTEGER = re.compile(r"[-+]?0*[0-9]{1,18}")
_DEFAULTS = ("=", ":=", ":-", ":?", ":+")
_MAX_DEPTH = 100
_CASES: dict[str, Callable[[str], str]] = {"^": str.upper, ",": str.lower}


class Malformed(ValueError):
    """Flux fails on this text. The message never quotes it."""


@dataclass(frozen=True)
class Filled:
    text: str
    missing: tuple[str, ...] = ()
    """The variables without a value. Their expressions are still in the text."""


def fill(text: str, variables: Mapping[str, str], *, limit: int) -> Filled:
    """Raises OverflowError if the expressions yield more than `limit` characters."""
    return _Reader(text, variables, limit).document()


def transformed(value: str, operator: str, arguments: list[str], *, limit: int) -> str:
    """Applies an operator other than a default or the length."""
    if not arguments:
        if len(set(operator)) != 1:
            return value
        end = len(value) if len(operator) == 2 else 1
        changed = ((_CASES[operator[0]](each), each) for each in value[:end])
        return "".join(new if len(new) == 1 else old for new, old in changed) + value[end:]
    if operator == ":":
        return _substring(value, arguments)
    if operator[0] == "#":
        return _trimmed(value, arguments[0], longest=len(operator) == 2)
    if operator[0] == "%":
        # Flux reverses the pattern as plain text, so `[ab]` is no character class here.
        return _trimmed(value[::-1], arguments[0][::-1], longest=len(operator) == 2)[::-1]
    old, new = arguments[0], "".join(arguments[1:])
    if operator == "//" and value.count(old) * len(new) > limit:
        raise OverflowError
    if operator in ("/", "//"):
        return value.replace(old, new, 1 if operator == "/" else -1)
    if len(arguments) == 1:
        return value
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    return value.removesuffix(old) + new if value.endswith(old) else value


class _Reader:
    def __init__(self, text: str, variables: Mapping[str, str], limit: int) -> None:
        self._text, self._variables, self._limit = text, variables, limit
        self._position = self._depth = self._size = 0

    def document(self) -> Filled:
        parts = []
        while match := _START.search(self._text, self._position):
            parts.append(Filled(self._text[self._position : match.start()]))
            self._position = match.end()
            parts.append(Filled("$") if match[0] == "$$" else self._expression())
        return _joined([*parts, Filled(self._text[self._position :])])

    def _expression(self) -> Filled:
        """Reads from after `${` to the closing brace."""
        start, self._depth = self._position - 2, self._depth + 1
        if self._depth > _MAX_DEPTH:
            raise Malformed(f"expressions are nested more than {_MAX_DEPTH} deep")
        counts = self._skip("#")
        if not (name := self._take(_NAME)):
            raise Malformed("no variable's name follows '${'")
        operator = "" if counts else self._take(_OPERATOR)
        arguments = self._arguments(operator)
        if not self._skip("}"):
            raise Malformed("an expression has an unknown operator or no closing brace")
        self._depth -= 1
        value, joined = self._variables.get(name), _joined(arguments)
        if operator in _DEFAULTS:
            result = Filled(value) if value else joined
        elif value is None or joined.missing:
            missing = (name, *joined.missing) if value is None else joined.missing
            return Filled(self._text[start : self._position], missing)
        elif counts:
            result = Filled(str(len(value.encode())))
        else:
            texts = [argument.text for argument in arguments]
            result = Filled(transformed(value, operator, texts, limit=self._limit))
        self._size += len(result.text)
        if self._size > self._limit:
            raise OverflowError
        return result

    def _arguments(self, operator: str) -> list[Filled]:
        if operator in _DEFAULTS:
            parts = []
            while self._next not in ("}", ""):
                parts.append(self._argument(_TEXT))
            return parts
        if operator == ":":
            offset = self._argument(_OFFSET)
            return [offset, self._argument(_TEXT)] if self._take(_COLONS) else [offset]
        if operator.startswith("/"):
            old = self._argument(_OLD)
            if not self._take(_SLASHES):
                raise Malformed("a replacement lacks its second slash")
            return [old] if self._next == "}" else [old, self._argument(_NEW)]
        return [self._argument(_TEXT)] if operator.startswith(("#", "%")) else []

    def _argument(self, pattern: re.Pattern[str]) -> Filled:
        """Either text or an expression. Only a default can join several."""
        if self._skip("${"):
            return self._expression()
        if not (text := self._take(pattern)):
            raise Malformed("an operator lacks its argument")
        return Filled(_ESCAPE.sub(lambda m: m[0][1], text) if pattern in (_OLD, _NEW) else text)

    @property
    def _next(self) -> str:
        return self._text[self._position : self._position + 1]

    def _skip(self, text: str) -> bool:
        if found := self._text.startswith(text, self._position):
            self._position += len(text)
        return found

    def _take(self, pattern: re.Pattern[str]) -> str:
        if not (match := pattern.match(self._text, self._position)):
            return ""
        self._position = match.end()
        return match[0]


def _joined(parts: list[Filled]) -> Filled:
    missing = tuple(name for part in parts for name in part.missing)
    return Filled("".join(part.text for part in parts), missing)


def _substring(value: str, arguments: list[str]) -> str:
    if not all(map(_INTEGER.fullmatch, arguments)):
        return value
    content, (start, *length) = value.encode(), map(int, arguments)
    start = max(start + len(content), 0) if start < 0 else start
    end = start + length[0] if length else len(content)
    if end < min(start, len(content)):
        raise Malformed("a substring has a negative length")
    try:
        return content[start:end].decode()
    except UnicodeDecodeError:
        raise Malformed("a substring, which counts bytes, splits a character") from None


def _trimmed(value: str, pattern: str, *, longest: bool) -> str:
    try:
        matches = globs.matcher(pattern, "envsubst")
    except globs.InvalidGlob:
        return value
    sizes = range(1, len(value) + 1)
    cuts = (size for size in (reversed(sizes) if longest else sizes) if matches(value[:size]))
    return value[next(cuts, 0) :]
