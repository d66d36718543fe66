"""How an action fails."""

from collections.abc import Mapping

from helmrunner.errors import ExpectedError
from helmrunner.helm.outcome import Outcome
from helmrunner.release.health import Health
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation


class ActionAborted(Exception):
    """A step of an action cannot go on. The runner turns this into an `ActionError`."""


class Terminated(ActionAborted):
    """Someone has asked for the action to stop."""


class ActionError(Exception):
    """A Helm action failed. Nothing in it quotes the release's values."""

    def __init__(
        self,
        action: str,
        cause: str,
        *,
        log: str,
        outcome: Outcome,
        transient: bool = False,
        killed: bool = False,
        interrupted: bool = False,
        immutable: bool = False,
        unready: Mapping[ObjectId, Health] | None = None,
    ) -> None:
        super().__init__(f"Helm {action} failed: {cause}")
        self.action = action
        self.cause = cause
        self.log = log
        """The end of this action's own log."""
        self.outcome = outcome
        """What the action wrote before it failed."""
        self.transient = transient
        """Whether a passing fault was the cause, rather than the release."""
        self.killed = killed
        """Whether a signal ended Helm. Any other passing fault is the API server's."""
        self.interrupted = interrupted
        """Whether `Release.end_wait` ended it."""
        self.immutable = immutable
        """Whether the server refused to change a field, as it will each time."""
        self.unready = dict(unready or {})
        """The objects and hooks that had failed or were still awaited."""
        self.violations: tuple[Violation, ...] = ()
        """The rules of projects that ended it."""


class StorageError(ExpectedError):
    """A release record cannot be read."""
