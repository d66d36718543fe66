"""What a reconcile asks of its work queue."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Requeue:
    """When a key is to be reconciled again, unless something triggers it sooner."""

    kind: Literal["after", "backoff", "now", "done"]
    seconds: float = 0.0
    jitter: bool = False

    @classmethod
    def after(cls, seconds: float, jitter: bool = True) -> "Requeue":
        """As a periodic reconcile, which yields to real changes."""
        return cls("after", seconds, jitter)

    @classmethod
    def backoff(cls, seconds: float = 0.0) -> "Requeue":
        """After `seconds`, or else a delay that doubles until the key has any other result."""
        return cls("backoff", seconds)

    @classmethod
    def now(cls) -> "Requeue":
        return cls("now")

    @classmethod
    def done(cls) -> "Requeue":
        """Only on a trigger."""
        return cls("done")
