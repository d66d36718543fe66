"""When to stop correcting a field that someone keeps changing back."""

from collections.abc import Hashable
from dataclasses import dataclass

FREE_CORRECTIONS = 5
QUIET_SECONDS = 60.0
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 900.0


@dataclass(frozen=True)
class Contest:
    corrections: int
    corrected_at: float

    @property
    def pause(self) -> float:
        beyond = self.corrections - FREE_CORRECTIONS
        return 0.0 if beyond < 0 else min(FIRST_PAUSE * 2.0 ** min(beyond, 10), LONGEST_PAUSE)

    @property
    def resumes_at(self) -> float:
        return self.corrected_at + self.pause


class Contests:
    """A field that is left in peace for a minute beyond its pause starts afresh."""

    def __init__(self) -> None:
        self._fields: dict[Hashable, Contest] = {}

    def paused(self, field: Hashable, now: float) -> Contest | None:
        contest = self._fields.get(field)
        return contest if contest and now < contest.resumes_at else None

    def corrected(self, field: Hashable, now: float) -> None:
        self._fields = {
            name: contest
            for name, contest in self._fields.items()
            if now < contest.resumes_at + QUIET_SECONDS
        }
        before = self._fields.get(field)
        self._fields[field] = Contest(before.corrections + 1 if before else 1, now)
