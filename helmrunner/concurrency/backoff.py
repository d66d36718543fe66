"""The delay that grows after each failure.

This module must not import asyncio, because `release` does no I/O and uses it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import tenacity


@dataclass(frozen=True)
class Backoff:
    """Starts at `least` seconds and doubles up to `most`. The default does not wait."""

    least: float = 0.0
    most: float = 0.0

    def strategy(self, factor: float = 2) -> tenacity.wait_exponential:
        return tenacity.wait_exponential(multiplier=self.least, max=self.most, exp_base=factor)

    def delay(self, attempts: int, factor: float = 2) -> float:
        """The delay after this many failed attempts in a row."""
        if attempts < 1 or not self.least:
            return 0.0
        state = tenacity.RetryCallState(tenacity.Retrying(), fn=None, args=(), kwargs={})
        state.attempt_number = attempts
        return self.strategy(factor)(state)

    def delays(self, factor: float = 2) -> Iterator[float]:
        """Every delay in turn, without end."""
        return (self.delay(attempts, factor) for attempts in itertools.count(1))

    def after(self, previous: float) -> float:
        """The delay that follows `previous`, or the first one if that is 0."""
        return Backoff(previous, self.most).delay(2) if previous else self.delay(1)
