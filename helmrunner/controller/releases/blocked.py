"""The error that ends a reconcile when something that it needs is missing or denied."""

from typing import Literal

from helmrunner.api import reasons


class Blocked(Exception):
    """Ends the reconcile with Ready=False. It may follow a partial action, and undoes nothing."""

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        until: Literal["retry", "event", "change"] = "retry",
        recheck: bool = False,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.until = until
        """What ends it: a retry with backoff, another object's event, or a change (a stall)."""

        self.recheck = recheck
        """Whether a stall is checked again at the interval, because it can end without an event."""

    @property
    def is_routine(self) -> bool:
        """Whether waiting like this is part of a normal rollout."""
        return self.reason in (
            reasons.DEPENDENCY_NOT_READY,
            reasons.SOURCE_NOT_READY,
            reasons.CHILDREN_REMAIN,
            reasons.AWAITING_TAKEOVER,
            reasons.DEPENDANTS_REMAIN,
        )
