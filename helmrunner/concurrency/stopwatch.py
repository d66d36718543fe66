"""Measures for how long at least one task was inside a block."""

import contextlib
import time
from collections.abc import Iterator


class Stopwatch:
    def __init__(self) -> None:
        self._inside = 0
        self._earlier = self._started_at = 0.0

    @property
    def seconds(self) -> float:
        return self._earlier + (time.monotonic() - self._started_at if self._inside else 0)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if not self._inside:
            self._started_at = time.monotonic()
        self._inside += 1
        try:
            yield
        finally:
            if self._inside == 1:
                self._earlier = self.seconds
            self._inside -= 1
