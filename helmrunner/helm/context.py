"""What an action runs with: the context of its `HelmRunner`, and the options of its release."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.actions import CRDPolicy
from helmrunner.api.resources import Object
from helmrunner.helm.actions.concurrency import Capacity
from helmrunner.helm.command import HelmCommand
from helmrunner.helm.gateway.project_check import GetRules
from helmrunner.helm.gateway.server import Gateway
from helmrunner.helm.wait.diagnosis import Examine

WhyKeep = Callable[[Object], Awaitable[str | None]]


@dataclass(frozen=True)
class Programs:
    helm: HelmCommand
    kustomize: Path


@dataclass(frozen=True)
class RunnerContext:
    programs: Programs
    gateway: Gateway
    capacity: Capacity
    default_upgrade_crds: CRDPolicy
    """The CRD policy of an upgrade whose spec sets none."""
    allow_dns_lookups: bool


@dataclass(frozen=True, kw_only=True)
class ReleaseOptions:
    """What the caller of `hold` adds to each action. The defaults check and keep nothing."""

    admit: GetRules | None = None
    """Returns the rules of the release's projects. It is called before each write."""
    why_keep: WhyKeep | None = None
    """Called with each live object that would be deleted. Any answer but None keeps the object."""
    examine: Examine | None = None
    """Finds out why an object is not ready, to explain a failure or a delay."""
    source_revision: str = ""
    """The revision of the chart's source, which is stored as a label on new records."""
    pinned: bool = False
    """Whether a sync pinned the release to `source_revision`. It is stored in the same label."""
    may_start_action: Callable[[], None] | None = None
    """Called when the concurrency limit lets an action start. It refuses by raising."""
