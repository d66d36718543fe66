"""A bounded memory of what was used last."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, max_weight: int) -> None:
        self._room = max_weight
        self._items: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        if key not in self._items:
            return None
        self._items.move_to_end(key)
        return self._items[key][0]

    def put(self, key: Hashable, value: T, *, weight: int = 1) -> None:
        """The newest item stays even if it alone is too heavy."""
        if key in self._items:
            self._room += self._items.pop(key)[1]
        self._items[key] = value, weight
        self._room -= weight
        while self._room < 0 and len(self._items) > 1:
            self._room += self._items.popitem(last=False)[1][1]
