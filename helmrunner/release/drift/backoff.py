"""When to stop correcting a field that someone keeps changing back."""

from collections.abc import Hashable
from dataclasses import dataclass

from helmrunner.concurrency.backoff import Backoff

FREE_CORRECTIONS = 5
QUIET_SECONDS = 60.0
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 900.0


@dataclass(frozen=True)
class FieldBackoff:
    corrections: int
    corrected_at: float

    @property
    def pause(self) -> float:
        return Backoff(FIRST_PAUSE, LONGEST_PAUSE).delay(self.corrections - FREE_CORRECTIONS + 1)

    @property
    def resumes_at(self) -> float:
        return self.corrected_at + self.pause


class DriftBackoff:
    """Counts each field's corrections. The count restarts `QUIET_SECONDS` after a pause ends."""

    def __init__(self) -> None:
        self._fields: dict[Hashable, FieldBackoff] = {}

    def paused(self, field: Hashable, now: float) -> FieldBackoff | None:
        backoff = self._fields.get(field)
        return backoff if backoff and now < backoff.resumes_at else None

    def corrected(self, field: Hashable, now: float) -> None:
        self._fields = {
            name: backoff
            for name, backoff in self._fields.items()
            if now < backoff.resumes_at + QUIET_SECONDS
        }
        before = self._fields.get(field)
        self._fields[field] = FieldBackoff(before.corrections + 1 if before else 1, now)
