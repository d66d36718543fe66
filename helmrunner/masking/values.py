"""Masks the credentials among values that no Secret gave, for showing the values themselves."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from helmrunner.masking import objects, passwords
from helmrunner.masking.masker import MASK, Masker
from helmrunner.release.values.paths import ValuePath


class ValueMasker:
    """Unlike the masker alone, it also hides a credential that is too short to search for."""

    def __init__(self, masker: Masker, several: Iterable[dict[str, Any]]) -> None:
        """`several` are all the values that may be shown. It blocks."""
        self._masker = masker
        self._credentials: dict[str, set[str]] = defaultdict(set)
        for values in several:
            for path, text in passwords.in_values(_as_text(values)):
                self._credentials[path].add(text)

    def key(self, name: str) -> str:
        return self._masker.field(name)

    def value(self, path: ValuePath, value: Any) -> Any:
        return self._masked(".".join(map(str, path)), value)

    def _masked(self, path: str, value: Any) -> Any:
        if isinstance(value, dict):
            items = (self._masked(f"{path}.{name}", item) for name, item in value.items())
            return dict(zip(objects.unique(map(self.key, value)), items, strict=True))
        if isinstance(value, list):
            return [self._masked(f"{path}[{index}]", item) for index, item in enumerate(value)]
        credentials = self._credentials.get(path, set())
        if _as_text(value) in credentials:
            return MASK
        masked = objects.mask_value(value, self._masker)
        for part in sorted(credentials, key=len, reverse=True) if isinstance(value, str) else ():
            masked = masked.replace(part, MASK)
        return masked


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return str(value) if type(value) in (int, float) else value
