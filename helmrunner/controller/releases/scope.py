"""What the steps of one reconcile share: the services, and the writing of status and events."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.releases import events
from helmrunner.controller.releases.health import status
from helmrunner.controller.releases.services import Services
from helmrunner.release.health.conditions import carried_over
from helmrunner.release.state import Desired


@dataclass
class Scope:
    """Steps pass the release to each other, and `stage` it before they do anything that may raise.

    The spec stays as the reconcile found it, so that a later edit is not reported as done.
    """

    services: Services
    may_start_action: Callable[[], Awaitable[None]]
    """Claims the release for this shard, and makes a shutdown wait for the action. It raises if
    the controller is already shutting down, or if the release has moved to another shard."""
    written: HelmRelease
    """The object as the API server last returned it."""
    staged: HelmRelease
    """The release with the status reached so far."""

    def stage(self, release: HelmRelease) -> HelmRelease:
        """Keeps the status in memory, for the reconciler to write if a later step raises."""
        self.staged = release
        return release

    async def write_status(self, release: HelmRelease) -> None:
        """Patches the status, but keeps the Synced and Healthy that the health monitor wrote."""
        self.written = await status.write(
            self.services.context, self.written, lambda stored: carried_over(release, stored)
        )

    def emit_event(
        self,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        about: Desired | Snapshot | None = None,
    ) -> None:
        annotations = events.annotations(about) if about else None
        self.services.context.events.record(
            self.staged, reason, message, warning=warning, annotations=annotations
        )
