"""JSON byte for byte as Go's encoding/json writes it, for digests that Flux must accept."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_quote = json.JSONEncoder(ensure_ascii=False).encode


class Struct(dict[str, Any]):
    """An object whose fields keep their order. The keys of any other mapping are sorted."""


def encode(value: Any) -> bytes:
    text = valid_unicode(_encode(value))
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return f"{text}\n".encode()


def valid_unicode(text: str) -> str:
    """The string Go holds after decoding it from JSON."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def float64(number: int | float) -> float:
    """The number Go holds after decoding it from JSON."""
    if not abs(number) <= math.nextafter(math.inf, 0):
        raise ValueError("a number is outside the range that Helm can store")
    return float(number)


def _encode(value: Any) -> str:
    if value is None or isinstance(value, str | bool):
        return _quote(value)
    if isinstance(value, int | float):
        return _number(float64(value))
    if isinstance(value, Mapping):
        keys = value if isinstance(value, Struct) else sorted(value, key=valid_unicode)
        return "{" + ",".join([f"{_quote(key)}:{_encode(value[key])}" for key in keys]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_encode(item) for item in value]) + "]"
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _number(number: float) -> str:
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return f"{Decimal(repr(number)).normalize():f}"
    return repr(number).replace("e-0", "e-")
