"""The state of a watch, for the log, the probes and the metrics."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from helmrunner.api.resources import Resource
from helmrunner.controller.metrics import instruments
from helmrunner.kube import client, errors, watch

_log = logging.getLogger(__name__)

_SILENCES_TOLERATED = 1
"""After more silent watches in a row, a watch counts as down until the server has ended one."""


@dataclass(eq=False)
class WatchState:
    """A `watch.Monitor`. It logs an outage once, however many attempts fail in it."""

    sort: instruments.WatchSort
    resource: Resource
    meanwhile: str = field(kw_only=True)
    on_failure: Callable[[], None] = field(default=lambda: None, kw_only=True)

    def __post_init__(self) -> None:
        self.error: errors.KubeError | None = None
        """The latest failure, until the watch is up again."""
        self.failing_since = 0.0
        self._opened_at: float | None = None
        self._silences = 0

    @property
    def is_open(self) -> bool:
        return self._opened_at is not None and not self._is_overdue()

    @property
    def is_up(self) -> bool:
        return self.is_open and self.error is None

    @property
    def is_refused(self) -> bool:
        """Whether the right or the kind is missing, which no restart would change."""
        return isinstance(self.error, errors.Forbidden | errors.NotFound)

    def opened(self) -> bool:
        """Notes that a watch request was accepted. Returns whether the last one had failed."""
        if self._is_overdue():
            self.failed(errors.Unreachable("the watch went silent"))
        elif self._opened_at is not None:
            self._silences = 0
        self._opened_at, had_failed = time.monotonic(), self.error is not None
        if had_failed and self._silences <= _SILENCES_TOLERATED:
            _log.info("watching %s again", self.resource.plural)
            self.error = None
        return had_failed

    def failed(self, error: errors.KubeError) -> None:
        self._silences += self._is_overdue()
        if self.error is None:
            self.failing_since = time.monotonic()
        if self.error is None or (self.error.transient and not error.transient):
            _log.warning("cannot watch %s, so %s: %s", self.resource.plural, self.meanwhile, error)
        self._opened_at, self.error = None, error
        instruments.watch_failed(self.sort)
        self.on_failure()

    def closed(self) -> None:
        self._opened_at = None

    async def deliver(
        self, changes: AsyncIterator[watch.WatchEvent], handle: Callable[[watch.WatchEvent], None]
    ) -> None:
        """Calls `handle` for each change. Its errors are logged, and do not end a shared watch."""
        async for change in changes:
            try:
                handle(change)
            except Exception:
                _log.exception("cannot handle a change of one of the %s", self.resource.plural)

    def _is_overdue(self) -> bool:
        limit = watch.WATCH_SECONDS + client.WATCH_GRACE_SECONDS / 2
        return self._opened_at is not None and time.monotonic() - self._opened_at > limit
