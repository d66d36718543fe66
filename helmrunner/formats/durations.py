"""Durations as Go reads and prints them."""

import functools
import re
from fractions import Fraction

_MAX_LENGTH = 256
_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 10**3),
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")


@functools.lru_cache
def parse(text: str) -> float:
    """The seconds in a duration such as `1h30m`."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"invalid duration: longer than {_MAX_LENGTH} characters")
    if not _DURATION.fullmatch(text):
        raise ValueError(f"invalid duration {text!r}: write it like 30s, 5m or 1h30m")
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(text))
    if text.startswith("-"):
        total = -total
    if not -(2**63) <= total < 2**63:
        raise ValueError(f"invalid duration {text!r}: longer than 292 years")
    return total / _SECOND


@functools.lru_cache
def format(seconds: float) -> str:
    """A duration such as `5m0s` or `750ms`."""
    # The shortest decimal form is used, so that a float's binary error is not printed.
    total = round(Fraction(str(seconds)) * _SECOND)
    sign, total = ("-" if total < 0 else ""), abs(total)
    if total == 0:
        return "0s"
    if total < _SECOND:
        unit = next(u for u in ("ms", "\N{MICRO SIGN}s", "ns") if total >= _NANOSECONDS[u])
        return sign + _in_unit(total, unit)
    hours, rest = divmod(total, _NANOSECONDS["h"])
    minutes, rest = divmod(rest, _NANOSECONDS["m"])
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return sign + larger + _in_unit(rest, "s")


def _in_unit(nanoseconds: int, unit: str) -> str:
    size = _NANOSECONDS[unit]
    whole, part = divmod(nanoseconds, size)
    decimals = f".{part * _SECOND // size:09}".rstrip("0") if part else ""
    return f"{whole}{decimals}{unit}"
