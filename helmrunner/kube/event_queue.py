"""A bounded queue of events that are sent in the background."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Self

from helmrunner.api.resources import Object
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import AT_ONCE, retry
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.kube.errors import is_transient

_log = logging.getLogger(__name__)

SENDERS = 4


class EventQueue:
    """Sends while it is entered as a context manager, and flushes on leaving.

    Each sender has its own queue. A subject's events all use the same one, so they stay in order.
    """

    def __init__(
        self,
        send: Callable[[Object], Awaitable[None]],
        report_loss: Callable[[Object, object], None],
        *,
        length: int,
        backoff: Backoff = AT_ONCE,
    ) -> None:
        self._send = send
        self._report_loss = report_loss
        self._backoff = backoff
        self._queues = [asyncio.Queue[Object](length) for _ in range(SENDERS)]
        self._senders: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._senders = [asyncio.create_task(self._drain(queue)) for queue in self._queues]
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            async with asyncio.timeout(5):
                await self.flush()
        except TimeoutError:
            _log.warning("some events could not be sent before shutdown")
        finally:
            await cancel_and_wait(*self._senders)

    async def flush(self) -> None:
        for queue in self._queues:
            await queue.join()

    def put(self, subject: Hashable, event: Object) -> None:
        queue = self._queues[hash(subject) % SENDERS]
        if queue.full():
            # Drop the oldest event, because the newest describes the current state.
            self._report_loss(queue.get_nowait(), "too many events are waiting")
            queue.task_done()
        queue.put_nowait(event)

    async def _drain(self, queue: asyncio.Queue[Object]) -> None:
        while True:
            event = await queue.get()
            try:
                send = functools.partial(self._send, event)
                await retry(send, attempts=5, if_error=is_transient, backoff=self._backoff)
            except Exception as error:
                self._report_loss(event, error)
            finally:
                queue.task_done()
