"""One pass's working copy of a HelmRelease."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.controller.context import Context
from helmrunner.controller.releases import events
from helmrunner.controller.releases.health import status
from helmrunner.helm.outcome import Outcome
from helmrunner.release import conditions, transitions
from helmrunner.release.health import conditions as health_conditions
from helmrunner.release.objects import immutability
from helmrunner.release.state import Desired


class StatusWriter:
    """The spec stays as the pass found it, so that a later edit is never taken for done."""

    def __init__(self, context: Context, release: HelmRelease) -> None:
        self._context = context
        self._saved = release
        self.release = release

    async def save(self) -> None:
        """Synced and Healthy are the assessor's, which may have written them meanwhile."""
        working = self.release
        self._saved = await status.write(
            self._context,
            self._saved,
            lambda stored: health_conditions.carried_over(working, stored),
        )

    def event(
        self,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        about: Desired | Snapshot | None = None,
    ) -> None:
        annotations = events.annotations(about) if about else None
        self._context.events.record(
            self.release, reason, message, warning=warning, annotations=annotations
        )

    def announce(self, type_: str, about: Desired | Snapshot, *, log: str = "") -> None:
        """Sends a condition as an event."""
        if condition := transitions.conditions_of(self.release).get(type_):
            message = condition.message + (f"\n\nLast Helm logs:\n\n{log}" if log else "")
            warning = condition.reason.endswith(("Failed", immutability.REASON))
            self.event(condition.reason, message, warning=warning, about=about)

    def report_notices(self, outcome: Outcome) -> None:
        for notice in outcome.notices:
            self.event(notice.reason, notice.message, warning=notice.warning)

    def not_ready(self, reason: str, message: str) -> None:
        self.release = transitions.marked(self.release, conditions.READY, "False", reason, message)
