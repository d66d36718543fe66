"""Says how far a long run has come, on standard error."""

import sys
import time

from helmrunner.cli import output

_TERMINAL_SECONDS = 2.0
_LOG_SECONDS = 5.0


class Counter:
    """Call it with the number done and the total. A short run prints nothing."""

    def __init__(self, verb: str, things: str) -> None:
        self._verb, self._things = verb, things
        self._last = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        now, pause = time.monotonic(), _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS
        if now - self._last >= pause:
            self._last = now
            output.note(f"{self._verb} {done} of {total} {self._things}")
