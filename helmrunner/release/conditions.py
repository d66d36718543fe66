"""Status conditions, changed the way Flux changes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from helmrunner.api.meta import Condition

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"
RELEASED = "Released"
SOURCE_VERIFIED = "SourceVerified"
TEST_SUCCESS = "TestSuccess"
REMEDIATED = "Remediated"
VERIFIED = "Verified"
SYNCED = "Synced"
HEALTHY = "Healthy"

PROGRESSING = "Progressing"
PROGRESSING_WITH_RETRY = "ProgressingWithRetry"

MAX_MESSAGE_LENGTH = 20_000
_NAMED_IN_MESSAGE = 5
_LEADING = {STALLED: 0, RECONCILING: 1, READY: 2}

Status = Literal["True", "False", "Unknown"]


def timestamp() -> str:
    return moment(datetime.now(UTC))


def moment(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def find(conditions: Iterable[Condition], type_: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type_), None)


def is_true(conditions: Iterable[Condition], type_: str) -> bool:
    condition = find(conditions, type_)
    return condition is not None and condition.status == "True"


def listing(items: Sequence[str]) -> str:
    """Joins the first few items for a message, and counts the rest."""
    more = len(items) - _NAMED_IN_MESSAGE
    return "; ".join(items[:_NAMED_IN_MESSAGE]) + (f"; and {more} more" if more > 0 else "")


@dataclass(frozen=True)
class Conditions:
    """An object's conditions. Each change gives a new set, stamped with `generation`."""

    items: tuple[Condition, ...]
    generation: int

    def get(self, type_: str) -> Condition | None:
        return find(self.items, type_)

    def is_true(self, type_: str) -> bool:
        return is_true(self.items, type_)

    def mark(self, type_: str, status: Status, reason: str, message: str) -> "Conditions":
        message = message[:MAX_MESSAGE_LENGTH]
        old = self.get(type_)
        since = None
        if old and (old.status, old.reason, old.message) == (status, reason, message):
            if old.observed_generation == self.generation:
                return self
            since = old.last_transition_time
        new = Condition(
            type=type_,
            status=status,
            reason=reason,
            message=message,
            observed_generation=self.generation,
            last_transition_time=timestamp() if since is None else since,
        )
        return self.including(new)

    def including(self, *new: Condition) -> "Conditions":
        """Adds or replaces conditions as they are, and sorts the list."""
        items = [*self.without(*(each.type for each in new)).items, *new]
        items.sort(key=lambda item: (_LEADING.get(item.type, len(_LEADING)), item.type))
        return Conditions(tuple(items), self.generation)

    def without(self, *types: str) -> "Conditions":
        return Conditions(tuple(c for c in self.items if c.type not in types), self.generation)

    def reconciling(self, reason: str, message: str) -> "Conditions":
        return self.without(STALLED).mark(RECONCILING, "True", reason, message)

    def stalled(self, reason: str, message: str) -> "Conditions":
        return self.without(RECONCILING).mark(STALLED, "True", reason, message)
