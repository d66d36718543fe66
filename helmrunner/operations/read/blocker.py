"""The dependency that blocks a release, as its controller reports it."""

from dataclasses import dataclass

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read import states
from helmrunner.operations.read.listing import Summary
from helmrunner.release import dependencies

_REASONS = (reasons.DEPENDENCY_NOT_READY, reasons.INVALID_CEL_EXPRESSION)


@dataclass(frozen=True, kw_only=True)
class Blocker:
    name: str
    """As `namespace/name`. The controller stops at the first dependency that is not met."""
    cause: str
    cycle: tuple[str, ...] = ()
    """The way from the release back to itself, if the controller has found one."""


def of(release: HelmRelease, summary: Summary) -> Blocker | None:
    if summary.state in ("Suspended", "Deleting"):
        return None
    message = summary.message
    key = dependencies.named_in(message) if summary.reason in _REASONS else None
    if key is None:  # A change may wait for that of a dependency.
        message, key = summary.waiting, dependencies.named_in(summary.waiting)
    if key not in dependencies.keys_of(release):
        return None
    cycle = dependencies.read_cycle(message)
    return Blocker(name=str(key), cause=states.one_line(message), cycle=cycle)
