"""The errors of Helm actions."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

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


@dataclass(eq=False, repr=False)
class ActionError(Exception):
    """A Helm action failed. Nothing in it quotes the release's values."""

    action: str
    cause: str
    _: KW_ONLY
    log: str
    """The end of this action's own log."""
    outcome: Outcome
    """What the action wrote before it failed."""
    transient: bool = False
    """Whether a transient error was the cause, rather than the release."""
    killed: bool = False
    """Whether a signal ended Helm. Any other transient error came from the API server."""
    interrupted: bool = False
    """Whether `Release.end_wait` or `Release.terminate` ended the action."""
    immutable: bool = False
    """Whether the API server refused to change an immutable field. A retry cannot help."""
    unready: Mapping[ObjectId, Health] = field(default_factory=dict)
    """The objects and hooks that had failed or were still awaited."""
    violations: tuple[Violation, ...] = ()
    """The project rules that the action would have broken."""

    def __post_init__(self) -> None:
        super().__init__(f"Helm {self.action} failed: {self.cause}")
        self.unready = dict(self.unready or {})


class StorageError(ExpectedError):
    """A release record cannot be read."""
