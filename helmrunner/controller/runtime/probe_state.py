"""What the probes and the metrics say of the controller's parts."""

import math
import time
from dataclasses import dataclass, field

from aiohttp import web

from helmrunner.api.resources import SOURCE_GROUP
from helmrunner.controller.context import Context
from helmrunner.controller.metrics import exposition
from helmrunner.controller.runtime import leadership as leading
from helmrunner.controller.runtime.startup import StartupRetry
from helmrunner.controller.runtime.watches import Watcher
from helmrunner.controller.settings import Settings

STUCK_AFTER = 900.0
CLEANUP_SECONDS = 60.0
"""For Helm to stop, events to be sent and the Lease to be given up."""


@dataclass
class ProbeState:
    """The manager puts each part here as it starts."""

    settings: Settings
    patience: StartupRetry = field(default_factory=StartupRetry)
    leadership: leading.Leadership | None = None
    elected: bool = False
    context: Context | None = None
    watcher: Watcher | None = None
    _gone_by: float = math.inf

    def stopping(self, *, within: float) -> None:
        self._gone_by = min(self._gone_by, time.monotonic() + within + CLEANUP_SECONDS)

    def why_not_ready(self) -> str | None:
        if self._gone_by < math.inf:
            return "shutting down"
        if self.patience.obstacle:
            return self.patience.obstacle
        if self.leadership and self.leadership.trouble:
            return f"cannot use the Lease: {self.leadership.trouble}"
        if self.leadership and self.leadership.standing_by:
            return None  # Or a rolling update would never end the Pod that holds the Lease.
        if self.watcher is None or self.context is None:
            return "starting"
        others = [each for each in self.context.needed_watches if not each.is_refused]
        kinds = self.watcher.unwatched() + [each.resource.kind for each in others if not each.is_up]
        return f"not watching {', '.join(kinds)}" if kinds else None

    def why_not_live(self) -> str | None:
        """Only what a restart would mend, since one may cut Helm short."""
        if self._gone_by < math.inf:
            return "the shutdown is overdue" if time.monotonic() > self._gone_by else None
        if self.watcher is None or self.context is None or not self._api_server_is_up():
            return None
        if kinds := self.watcher.dead():
            return f"cannot watch {', '.join(kinds)}, though the API server answers"
        # A source's pass may take as long as its `timeout` says, which a tenant chooses.
        sources = {m.resource.kind for m in self.context.stores if m.resource.group == SOURCE_GROUP}
        judged = [each for each in self.context.all_workers if each.name not in sources]
        stuck = [each.name for each in judged if each.seconds_stuck > STUCK_AFTER]
        return f"no pass of {', '.join(stuck)} has ended for {STUCK_AFTER:g}s" if stuck else None

    async def scrape(self, request: web.Request) -> web.StreamResponse:
        may_write = self.leadership is not None and self.leadership.fence.seconds_left > 0
        standing = exposition.StateCollector(
            lease=leading.lease_name(self.settings.watch_label_selector),
            leading=self.elected and may_write,
            api_server_up=self._api_server_is_up(),
            context=self.context,
        )
        return await exposition.answer(request, standing)

    def _api_server_is_up(self) -> bool:
        if self.leadership is None or not (self.elected or self.leadership.standing_by):
            return False
        return self.leadership.trouble is None
