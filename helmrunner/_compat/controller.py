"""Released names of the controller that it does not use itself."""

import contextlib
from collections.abc import Iterator
from typing import Any

REPORTED: set[Any] = set()


@contextlib.contextmanager
def reported(self: Any) -> Iterator[None]:
    REPORTED.add(self)
    try:
        yield
    finally:
        REPORTED.discard(self)
