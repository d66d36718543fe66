"""Keeps the stores current: by kopf's watches, and by listing when those fail."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from helmrunner.controller.runtime import kopf_watches
from helmrunner.controller.runtime.store import Store
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import errors
from helmrunner.kube.config import ClusterConfig

_log = logging.getLogger(__name__)

RESYNC_INTERVAL = 600.0
POLL_INTERVAL = 10.0
"""Between listings of a kind whose watch is down."""
RESTART_AFTER = 30.0
DEAD_AFTER = 300.0


class Watcher:
    """Runs kopf, starts it again when it ends or stalls, and lists what it may have missed."""

    def __init__(self, config: ClusterConfig, stores: Sequence[Store[Any]]) -> None:
        self._config = config
        self.states = {
            store: WatchState("reconciled", store.resource, meanwhile="they are listed instead")
            for store in stores
        }
        self._may_have_missed = {store: asyncio.Event() for store in stores}
        self._polled_since: dict[Store[Any], float] = {}
        """For each kind whose watch is down, the time since which every list has worked."""

    def unwatched(self) -> list[str]:
        """The kinds whose changes would not be noticed at once."""
        return [state.resource.kind for state in self.states.values() if not state.is_up]

    def dead(self) -> list[str]:
        """The kinds that have long been unwatched, though the API server lists them."""
        return [
            store.resource.kind
            for store, since in self._polled_since.items()
            if time.monotonic() - since > DEAD_AFTER and not self.states[store].is_refused
        ]

    async def run(self) -> NoReturn:
        """Raises `ResourceVersionRegressed`."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for store in self.states:
                    tasks.create_task(self._resync(store))
                while True:
                    await self._supervise()
                    await asyncio.sleep(kopf_watches.RETRY_DELAY)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    def listed(self, store: Store[Any]) -> None:
        # kopf lists after a 410, but says nothing of what was deleted meanwhile.
        self._may_have_missed[store].set()

    def opened(self, store: Store[Any]) -> None:
        if self.states[store].opened():
            self._may_have_missed[store].set()
        if self.states[store].is_up:
            self._polled_since.pop(store, None)

    def failed(self, store: Store[Any], error: errors.KubeError) -> None:
        self.states[store].failed(error)

    async def _supervise(self) -> None:
        operator = kopf_watches.Operator(self._config, list(self.states), self)
        ended = operator.start()
        open_at = time.monotonic()
        try:
            # kopf does not look again for a kind that was missing when it started.
            while time.monotonic() - open_at < RESTART_AFTER:
                if (await asyncio.wait([ended], timeout=RESTART_AFTER / 6))[0]:
                    _log.warning("the watches ended, and will be restarted: %s", ended.result())
                    break
                if all(state.is_open for state in self.states.values()):
                    open_at = time.monotonic()
            else:
                _log.warning("restarting the watches, for %s", ", ".join(self.unwatched()))
            for state in self.states.values():
                state.closed()
        finally:
            operator.stop()
            await asyncio.wait([ended], timeout=1)  # kopf may need five, and does no harm.

    async def _resync(self, store: Store[Any]) -> None:
        state = self.states[store]
        while True:
            await self._until_due(store)
            try:
                await store.resync()
            except errors.KubeError as error:
                self._polled_since.pop(store, None)
                level = logging.WARNING if state.is_up else logging.DEBUG
                _log.log(level, "cannot list %s: %s", store.resource.plural, error)
                await asyncio.sleep(kopf_watches.RETRY_DELAY)
                self._may_have_missed[store].set()
            else:
                if not state.is_up:
                    self._polled_since.setdefault(store, time.monotonic())

    async def _until_due(self, store: Store[Any]) -> None:
        missed, deadline = self._may_have_missed[store], time.monotonic() + RESYNC_INTERVAL
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_INTERVAL):
                    await missed.wait()
            if missed.is_set() or not self.states[store].is_up or time.monotonic() > deadline:
                return missed.clear()
