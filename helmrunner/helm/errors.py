"""How an action fails."""

from helmrunner.helm.outcome import Outcome


class Refusal(Exception):
    """A step of an action cannot go on. The runner turns this into an `ActionError`."""


class ActionError(Exception):
    """A Helm action failed. Nothing in it quotes the release's values."""

    def __init__(
        self, action: str, cause: str, *, log: str, outcome: Outcome, transient: bool = False
    ) -> None:
        super().__init__(f"Helm {action} failed: {cause}")
        self.action = action
        self.cause = cause
        self.log = log
        """The end of this action's own log."""
        self.outcome = outcome
        """What the action wrote before it failed."""
        self.transient = transient
        """Whether the API server was at fault, rather than the release."""


class StorageError(Exception):
    """A release record cannot be read."""
