"""What one reconcile works with, apart from the HelmRelease, which goes from step to step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from helmrunner.controller.releases.services import Services
from helmrunner.controller.releases.status_writer import StatusWriter


@dataclass(frozen=True)
class Scope:
    services: Services
    status: StatusWriter
    may_start_action: Callable[[], Awaitable[None]]
    """Raises if the controller is shutting down, or if the release has moved to another shard."""
