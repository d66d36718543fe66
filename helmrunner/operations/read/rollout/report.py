"""What is shown of a rollout. These are the fields of `-o json` and of the server's answers."""

from dataclasses import dataclass
from typing import Literal

State = Literal[
    "Misconfigured",
    "RolledBack",
    "Failed",
    "Degraded",
    "Stopped",
    "Upgrading",
    "Verifying",
    "Soaking",
    "Held",
    "Suspended",
    "AwaitingApproval",
    "OutsideWindow",
    "Waiting",
    "Behind",
    "Passed",
    "Ready",
    "NotFound",
    "NotVisible",
]
"""In the order of a stage's groups. The last two are of leaders that a follower only names."""

STOPPING: tuple[State, ...] = ("Misconfigured", "RolledBack", "Failed", "Degraded", "Stopped")
MOVING: tuple[State, ...] = ("Upgrading", "Verifying", "Soaking")


@dataclass(frozen=True, kw_only=True)
class Progress:
    name: str
    """As `namespace/name`, or a selector that matches nothing visible."""
    state: State
    version: str = ""
    wanted: str = ""
    """The version that it waits for or has failed with, if that is not `version`."""
    health: str = "Unknown"
    message: str = ""
    until: str = ""
    """When its verification or a soak ends, or its window opens."""


@dataclass(frozen=True, kw_only=True)
class Group:
    """The releases of a stage that differ only in the names and times of their messages."""

    state: State
    version: str
    wanted: str
    health: str
    message: str
    """That of the first release, after its name if the others' differ."""
    until: str
    """The latest of the releases'."""
    releases: tuple[Progress, ...]


@dataclass(frozen=True, kw_only=True)
class Stage:
    number: int
    follows: tuple[str, ...]
    """The values of its releases' `helmrunner.io/follows`."""
    groups: tuple[Group, ...]


@dataclass(frozen=True, kw_only=True)
class Rollout:
    chart: str
    """Empty while none of its releases names a chart."""
    version: str
    """The newest that any of its releases runs or wants."""
    state: Literal["Stopped", "Progressing", "Waiting", "Complete"]
    stage: int | None
    """The first stage that causes `state`. Null if the rollout is complete."""
    reached: int
    """The number of releases that run `version`."""
    total: int
    stages: tuple[Stage, ...]
    notes: tuple[str, ...]
