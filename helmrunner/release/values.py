"""The values that a release is made with."""

from dataclasses import dataclass, field
from typing import Any

from helmrunner.api import yaml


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

    def as_file(self) -> bytes:
        # Without the final newline, Helm reads some files as empty.
        return yaml.as_json(self.data).encode(errors="replace") + b"\n"
