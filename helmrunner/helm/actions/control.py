"""Stops a running action, on request or because rendering takes too long."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from helmrunner.helm.actions.run import ActionRun
from helmrunner.helm.errors import ActionAborted, Terminated
from helmrunner.helm.gateway.wait.state import Wait

RENDER_SECONDS = 180
"""The limit for CRDs, rendering and post-rendering together. Helm's timeout covers only waits."""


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
        """Cancels the block at `terminate`, or if Helm has written nothing in `RENDER_SECONDS`."""
        self.run = run
        if self._termination:
            raise Terminated(self._termination)
        timer = asyncio.get_running_loop().call_later(
            RENDER_SECONDS, lambda: self._expire() if run.is_rendering() else None
        )
        try:
            async with asyncio.timeout(None) as self._deadline:
                yield
        except TimeoutError:
            raise (Terminated(self._termination) if self._termination else too_slow()) from None
        finally:
            self._deadline = None
            timer.cancel()

    def _expire(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)


def too_slow() -> ActionAborted:
    return ActionAborted(f"Helm had not finished rendering after {RENDER_SECONDS}s")
