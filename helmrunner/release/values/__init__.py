"""The values that a release is made with."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from helmrunner.formats import yaml

MIN_SECRET_DIGITS = 6
"""Shorter numbers are ports and counts, and masking them would garble messages."""


class ValuesError(Exception):
    """The values cannot be put together. The message never quotes them."""


@dataclass(frozen=True)
class Values:
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The strings that came from a Secret."""
    integers: tuple[str, ...] = field(default=(), repr=False)
    """`--set` assignments for numbers that must stay integers; a file makes them floats."""
    inexact: tuple[str, ...] = ()
    """Paths of integers from a Secret that are too large for a float to print as they are."""
    secret_paths: int | None = field(default=None, repr=False, compare=False)
    """The `secret_paths.bits_of` the paths that Secrets set. None if they are not known."""

    def as_file(self) -> bytes:
        # Without the final newline, Helm reads some files as empty.
        return yaml.as_json(self.data).encode(errors="replace") + b"\n"


def strings_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a structure, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from strings_in(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings_in(item, f"{path}[{index}]")


def leaves(value: Any) -> Iterator[str]:
    """The strings and long numbers in a structure, which a message might give away."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, str) and value:
        yield value
    elif type(value) in (int, float):
        yield from _spellings(value)


def _spellings(number: float) -> list[str]:
    """A long number as it is written, and as a template prints it: 1.2345678e+07."""
    text = str(abs(number))
    if sum(map(str.isdigit, text)) < MIN_SECRET_DIGITS:
        return []
    mantissa, _, exponent = f"{Decimal(repr(float(abs(number)))).normalize():e}".partition("e")
    return [text, f"{mantissa}e{int(exponent):+03d}"]
