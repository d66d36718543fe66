"""How a pass ends when something that it needs is not there."""

from typing import Literal


class Blocked(Exception):
    """Becomes Ready=False with this reason and message. The Helm release is left as it is."""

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
        """Retried with backoff; woken by another object's event; or stalled until a change."""

        self.recheck = recheck
        """Whether a stall is looked at again at the interval, as no event may tell of its end."""

    @property
    def is_routine(self) -> bool:
        """Whether waiting like this is part of a normal rollout."""
        return self.reason in (
            "DependencyNotReady",
            "SourceNotReady",
            "ChildrenRemain",
            "AwaitingTakeover",
            "DependantsRemain",
        )
