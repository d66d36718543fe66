"""Bounded queues that are sent off in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Self

from helmrunner.api.resources import Object

_log = logging.getLogger(__name__)

LANES = 4
_FLUSH_TIMEOUT = 5.0


class EventQueue:
    """Sends while it is entered as a context manager, and flushes on leaving.

    The events of one subject all take one lane, and so arrive in order.
    """

    def __init__(
        self,
        send: Callable[[Object], Awaitable[None]],
        report_loss: Callable[[Object, object], None],
        *,
        length: int,
    ) -> None:
        self._send = send
        self._report_loss = report_loss
        self._lanes = [asyncio.Queue[Object](length) for _ in range(LANES)]
        self._senders: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._senders = [asyncio.create_task(self._drain(lane)) for lane in self._lanes]
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            async with asyncio.timeout(_FLUSH_TIMEOUT):
                await self.flush()
        except TimeoutError:
            _log.warning("some events could not be sent before shutdown")
        finally:
            for sender in self._senders:
                sender.cancel()
            await asyncio.wait(self._senders)

    async def flush(self) -> None:
        for lane in self._lanes:
            await lane.join()

    def put(self, subject: Hashable, event: Object) -> None:
        lane = self._lanes[hash(subject) % LANES]
        if lane.full():
            # The oldest gives way, as the newest says more about how things stand.
            self._report_loss(lane.get_nowait(), "too many events are waiting")
            lane.task_done()
        lane.put_nowait(event)

    async def _drain(self, lane: asyncio.Queue[Object]) -> None:
        while True:
            event = await lane.get()
            try:
                await self._send(event)
            except Exception as error:
                self._report_loss(event, error)
            finally:
                lane.task_done()
