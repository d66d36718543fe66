"""Stops a running action, on request or because rendering takes too long."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

from helmrunner.concurrency.stopwatch import Stopwatch
from helmrunner.formats import durations
from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.errors import ActionAborted, Terminated
from helmrunner.helm.gateway.wait.state import Wait

RENDER_SECONDS = 180
"""The limit for CRDs, rendering and post-rendering together. Helm's timeout covers only waits."""
_LEAST_DELAY_SECONDS = 0.1


class ActionControl:
    """Connects a `Release` to whichever of its actions is running."""

    run: ActionRun | None = None
    wait: Wait | None = None
    """The running action's wait, if it may be interrupted."""
    _deadline: asyncio.Timeout | None = None
    _termination: str | None = None
    _early_interruption: str | None = None

    def end_wait(self, cause: str) -> None:
        if self.wait:
            self.wait.interrupt(cause)
        else:
            self._early_interruption = self._early_interruption or cause

    def terminate(self, cause: str) -> None:
        self._termination = cause
        self._expire()

    @contextlib.contextmanager
    def attached(self, interruptible: Wait | None) -> Iterator[None]:
        """Spans one action, from before it has a slot until its result is known."""
        self.wait = interruptible
        if interruptible and self._early_interruption:
            interruptible.interrupt(self._early_interruption)
            self._early_interruption = None
        try:
            yield
        finally:
            self.wait = self.run = None

    @contextlib.asynccontextmanager
    async def running(self, run: ActionRun) -> AsyncIterator[None]:
        """Cancels the block at `terminate`, or at the `RenderLimit` if Helm has not written."""
        self.run = run
        if self._termination:
            raise Terminated(self._termination)
        limit = RenderLimit(run.endpoint.channel.api_wait, run.helm_release.timeout(run.action))
        try:
            async with asyncio.timeout(None) as self._deadline:
                with limit.calling(lambda: self._expire() if run.is_rendering() else None):
                    yield
        except TimeoutError:
            raise (Terminated(self._termination) if self._termination else limit.error()) from None
        finally:
            self._deadline = None

    def _expire(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)


@dataclass(frozen=True)
class RenderLimit:
    """Allows `RENDER_SECONDS`, and on top of that up to `timeout` of waiting for the API server.

    The waiting has a limit too, since a template can call `lookup` for ever.
    """

    api_wait: Stopwatch
    timeout: float

    @contextlib.contextmanager
    def calling(self, on_exceeded: Callable[[], object]) -> Iterator[None]:
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + RENDER_SECONDS
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := deadline + self._excused() - time.monotonic()) > 0:
                timer = loop.call_later(max(left, _LEAST_DELAY_SECONDS), check)
            else:
                on_exceeded()

        timer = loop.call_later(RENDER_SECONDS, check)
        try:
            yield
        finally:
            timer.cancel()

    def error(self) -> ActionAborted:
        message = f"Helm had not finished rendering after {RENDER_SECONDS}s"
        if self._excused() >= self.timeout:
            waited = durations.format(self.timeout)
            message += f", besides the timeout of {waited} for waiting on the API server"
        return ActionAborted(message)

    def _excused(self) -> float:
        return min(self.api_wait.seconds, self.timeout)
