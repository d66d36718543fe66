"""Bounding how deeply JSON from the API server is nested.

The server stores objects thousands of levels deep, which no Python parser reads. Without this,
one such object would end the list or the watch that everyone else's releases depend on.
"""

import re
from typing import Any

import orjson

from helmrunner.formats.yaml import MAX_DEPTH

_KEPT_DEPTH = MAX_DEPTH + 30
"""A truncated object is still deeper than MAX_DEPTH, so it is refused and never released."""
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]')


def loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(shallow(text))


def has_few_brackets(text: bytes) -> bool:
    """Whether the text has too few brackets to be nested too deeply."""
    return text.count(b"{") + text.count(b"[") <= _KEPT_DEPTH


def shallow(text: bytes) -> bytes:
    """The same JSON, with null in place of what lies too deep."""
    if has_few_brackets(text):
        return text
    parts, kept_from, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == _KEPT_DEPTH + 1:
                parts += [text[kept_from : token.start()], b"null"]
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == _KEPT_DEPTH:
                kept_from = token.end()
    return b"".join([*parts, text[kept_from:]])


def cut(value: Any, depth: int = _KEPT_DEPTH) -> Any:
    """`shallow`, for what has been parsed."""
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return None
    if isinstance(value, list):
        return [cut(item, depth - 1) for item in value]
    return {name: cut(item, depth - 1) for name, item in value.items()}


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return False
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return True
