"""Tells a cache that its watch is down, so that it does not pass old objects off as current."""

import asyncio
from collections.abc import Callable

from helmrunner.kube import errors

_GRACE_SECONDS = 2.0
"""A watch that is open again within this time, as after a dropped connection, had no outage."""


class Outage:
    """A `watch.Monitor`. It calls `changed` when `error` is set and when it is cleared."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.error: errors.KubeError | None = None
        self._changed = changed
        self._latest: errors.KubeError | None = None
        self._timer: asyncio.TimerHandle | None = None

    def opened(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._latest = None
        self._report()

    def failed(self, error: errors.KubeError) -> None:
        """Raises a permanent error, which ends the watch. A refused token may yet be renewed."""
        if not (error.transient or (isinstance(error, errors.ApiError) and error.code == 401)):
            self.opened()
            raise error
        self._latest = error
        if self.error:
            self._report()
        self._timer = self._timer or asyncio.get_running_loop().call_later(
            _GRACE_SECONDS, self._report
        )

    def _report(self) -> None:
        before, self.error = self.error, self._latest
        if str(before) != str(self.error):
            self._changed()
