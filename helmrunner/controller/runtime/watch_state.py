"""How a watch is doing, for the log, the probes and the metrics."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator

from helmrunner.api.resources import Resource
from helmrunner.controller.metrics import instruments
from helmrunner.kube import client, errors, watch

_log = logging.getLogger(__name__)

_SILENCES_TOLERATED = 1
"""After more in a row, a watch that opens is not believed until the server has ended one."""

REPORTED: set["WatchState"] = set()


class WatchState:
    """A `watch.Monitor`. It logs an outage once, however many attempts fail in it."""

    def __init__(
        self,
        sort: instruments.WatchSort,
        resource: Resource,
        *,
        meanwhile: str,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        self.sort = sort
        self.resource = resource
        self.error: errors.KubeError | None = None
        """The latest failure, until the watch is up again."""
        self.failing_since = 0.0
        self._meanwhile = meanwhile
        self._on_failure = on_failure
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
        """The controller lacks the right, or the cluster the kind. No restart changes that."""
        return isinstance(self.error, errors.Forbidden | errors.NotFound)

    def opened(self) -> bool:
        """Returns whether it follows a failure."""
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
            _log.warning("cannot watch %s, so %s: %s", self.resource.plural, self._meanwhile, error)
        self._opened_at, self.error = None, error
        instruments.watch_failed(self.sort)
        self._on_failure()

    def closed(self) -> None:
        self._opened_at = None

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        """Within the block, the watch counts in the metrics."""
        REPORTED.add(self)
        try:
            yield
        finally:
            REPORTED.discard(self)

    async def deliver(
        self, changes: AsyncIterator[watch.WatchEvent], handle: Callable[[watch.WatchEvent], None]
    ) -> None:
        """Runs until it is cancelled, since one odd object must not end everyone's watch."""
        with self.reported():
            async for change in changes:
                try:
                    handle(change)
                except Exception:
                    _log.exception("cannot handle a change of one of the %s", self.resource.plural)

    def _is_overdue(self) -> bool:
        limit = watch.WATCH_SECONDS + client.WATCH_GRACE_SECONDS / 2
        return self._opened_at is not None and time.monotonic() - self._opened_at > limit
