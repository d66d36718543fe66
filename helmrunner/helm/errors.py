"""The errors of Helm actions."""

from collections.abc import Iterable, Mapping

from helmrunner.errors import ExpectedError
from helmrunner.helm.outcome import Outcome
from helmrunner.release.health import Health
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation, describe


class ActionAborted(Exception):
    """A step of an action cannot go on. The runner turns this into an `ActionError`."""


class Terminated(ActionAborted):
    """`Release.terminate` stopped the action."""


class ProjectsViolated(ActionAborted):
    """The release's projects deny a write that comes before Helm starts."""

    def __init__(self, violations: list[Violation]) -> None:
        super().__init__(describe(violations))
        self.violations = violations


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
        violations: Iterable[Violation] = (),
    ) -> None:
        super().__init__(f"Helm {action} failed: {cause}")
        self.action = action
        self.cause = cause
        self.log = log
        """The end of this action's own log."""
        self.outcome = outcome
        """What the action wrote before it failed."""
        self.transient = transient
        """Whether a transient error was the cause, so the release is not at fault."""
        self.killed = killed
        """Whether a signal ended Helm. Any other transient error came from the API server."""
        self.interrupted = interrupted
        """Whether `Release.end_wait` or `Release.terminate` ended the action."""
        self.immutable = immutable
        """Whether the API server refused to change an immutable field. A retry cannot help."""
        self.unready = dict(unready or {})
        """The objects and hooks that had failed or were still awaited."""
        self.violations = tuple(violations)
        """The project rules that the action would have broken."""


class StorageError(ExpectedError):
    """A release record cannot be read."""
