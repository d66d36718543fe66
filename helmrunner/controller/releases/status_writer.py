"""Writes the status and the events of one HelmRelease during one reconcile."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.context import Context
from helmrunner.controller.releases import events
from helmrunner.controller.releases.health import status
from helmrunner.release.health import conditions as health_conditions
from helmrunner.release.state import Desired


class StatusWriter:
    """Steps pass the release to each other, and `stage` it before they do anything that may raise.

    The spec stays as the reconcile found it, so that a later edit is not reported as done.
    """

    def __init__(self, context: Context, release: HelmRelease) -> None:
        self._context = context
        self._written = release
        self.staged = release
        """The status reached so far. Only the reconciler reads it, after a step has raised."""

    def stage(self, release: HelmRelease) -> HelmRelease:
        self.staged = release
        return release

    async def write(self, release: HelmRelease) -> None:
        """Patches the status, but keeps the Synced and Healthy that the health monitor wrote."""
        self._written = await status.write(
            self._context,
            self._written,
            lambda stored: health_conditions.carried_over(release, stored),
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
        self._context.events.record(
            self.staged, reason, message, warning=warning, annotations=annotations
        )
