"""Blocks API writes once the leader Lease may have expired."""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

import aiohttp

from helmrunner.kube.errors import KubeError

_READS = ("GET", "HEAD")
_Sending = aiohttp.TraceRequestHeadersSentParams | aiohttp.TraceRequestChunkSentParams
_of_task: ContextVar["Fence | None"] = ContextVar("fence", default=None)


class Fenced(KubeError):
    """A write was not sent."""


def now() -> float:
    """A monotonic time that, on Linux, also runs while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def of_task() -> "Fence":
    """The running task's fence, to pass to another task that writes on its behalf."""
    return _of_task.get() or Fence()


class Fence:
    """Allows writes until it is closed or its deadline passes. It never opens again."""

    _deadline = math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - now())

    def keep_open_until(self, deadline: float) -> None:
        if self.seconds_left:
            self._deadline = deadline

    def close(self) -> None:
        self._deadline = -math.inf

    @contextlib.contextmanager
    def around_task(self) -> Iterator[None]:
        """Fences the running task and those it starts, whichever client they write with."""
        token = _of_task.set(self)
        try:
            yield
        finally:
            _of_task.reset(token)

    def tracing(self) -> aiohttp.TraceConfig:
        """Checks the fence just before a request is sent, as connecting can take many seconds."""

        async def check(_session: object, _context: object, request: _Sending) -> None:
            if request.method not in _READS and not (self.seconds_left and of_task().seconds_left):
                raise Fenced("not written: another controller may have taken over")

        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(check)
        # Check again at the body: another task sends it, and the process may be paused before.
        tracing.on_request_chunk_sent.append(check)
        return tracing
