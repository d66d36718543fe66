"""Answers the probes and scrapes from the state of the controller's parts."""

import math
import time
from dataclasses import dataclass, field

from aiohttp import web

from helmrunner.api.resources import SOURCE_GROUP
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import exposition
from helmrunner.controller.runtime.leadership import Leadership, lease_name
from helmrunner.controller.runtime.startup import StartupRetry
from helmrunner.controller.runtime.watches import Watcher
from helmrunner.controller.settings import Settings

STUCK_AFTER = 900.0
CLEANUP_SECONDS = 60.0
"""The time at a shutdown for Helm to stop, events to be sent and the Lease to be released."""


@dataclass
class ProbeState:
    """The manager puts each part here as it starts."""

    settings: Settings
    startup: StartupRetry = field(default_factory=StartupRetry)
    leadership: Leadership | None = None
    elected: bool = False
    context: Context | None = None
    watcher: Watcher | None = None
    _stop_deadline: float = math.inf

    def stopping(self, *, within: float) -> None:
        self._stop_deadline = min(self._stop_deadline, time.monotonic() + within + CLEANUP_SECONDS)

    def why_not_ready(self) -> str | None:
        if self._stop_deadline < math.inf:
            return "shutting down"
        if self.startup.obstacle:
            return self.startup.obstacle
        if self.leadership and self.leadership.trouble:
            return f"cannot use the Lease: {self.leadership.trouble}"
        if self.leadership and self.leadership.standing_by:
            # A standby is ready, or a rolling update would never end the Pod that holds the Lease.
            return None
        if self.watcher is None or self.context is None:
            return "starting"
        others = [each for each in self.context.needed_watches if not each.is_refused]
        kinds = self.watcher.unwatched() + [each.resource.kind for each in others if not each.is_up]
        return f"not watching {', '.join(kinds)}" if kinds else None

    def why_not_live(self) -> str | None:
        """Reports only what a restart would fix, because a restart may interrupt Helm."""
        if self._stop_deadline < math.inf:
            return "the shutdown is overdue" if time.monotonic() > self._stop_deadline else None
        if self.watcher is None or self.context is None or not self._api_server_is_up():
            return None
        if kinds := self.watcher.dead():
            return f"cannot watch {', '.join(kinds)}, though the API server answers"
        # Sources are left out, because a tenant's `timeout` decides how long a fetch may take.
        sources = {m.resource.kind for m in self.context.stores if m.resource.group == SOURCE_GROUP}
        checked = [each for each in self.context.all_workers if each.name not in sources]
        stuck = [each.name for each in checked if each.seconds_stuck > STUCK_AFTER]
        return f"no pass of {', '.join(stuck)} has ended for {STUCK_AFTER:g}s" if stuck else None

    async def scrape(self, request: web.Request) -> web.StreamResponse:
        may_write = self.leadership is not None and self.leadership.fence.seconds_left > 0
        collector = exposition.StateCollector(
            lease=lease_name(self.settings.watch_label_selector),
            leading=self.elected and may_write,
            api_server_up=self._api_server_is_up(),
            context=self.context,
        )
        return await exposition.answer(request, collector)

    def _api_server_is_up(self) -> bool:
        if self.leadership is None or not (self.elected or self.leadership.standing_by):
            return False
        return self.leadership.trouble is None
