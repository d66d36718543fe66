"""A cache that drops the least recently used items."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import cachetools

T = TypeVar("T")


class LRU(Generic[T]):
    """Bounded by the sum of its items' weights, which by default is their number."""

    def __init__(self, max_weight: int = 10_000) -> None:
        self._items: cachetools.LRUCache[Hashable, tuple[T, int]] = cachetools.LRUCache(
            max(max_weight, 1), getsizeof=lambda item: item[1]
        )

    def get(self, key: Hashable) -> T | None:
        return self._items[key][0] if key in self._items else None

    def put(self, key: Hashable, value: T, *, weight: int = 1) -> None:
        """The newest item stays even if it alone is too heavy."""
        self._items.pop(key, None)  # cachetools would count the old weight while it makes room.
        self._items[key] = value, min(weight, int(self._items.maxsize))
