"""The values that a release is made with."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

# Helm reads its values as YAML, which forbids or folds these characters even inside quotes.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class ValuesError(Exception):
    """The values cannot be put together. The message never quotes them."""


@dataclass(frozen=True)
class Values:
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The strings that came from a Secret."""
    integers: tuple[str, ...] = field(default=(), repr=False)
    """`--set` assignments for numbers that must stay integers; a file makes them floats."""

    def as_file(self) -> bytes:
        text = json.dumps(self.data, ensure_ascii=False)
        text = _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        # Without the final newline, Helm reads some files as empty.
        return text.encode(errors="replace") + b"\n"
