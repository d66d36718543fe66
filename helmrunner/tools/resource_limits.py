"""Limits a program's memory and processor time, by polling them.

An rlimit would not do: Go reserves its address space up front, which lets one huge allocation
through, and a program that hits one cannot say so clearly.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from helmrunner.tools import limits

_POLL_SECONDS = 0.1


class MemoryPool:
    """The memory that programs share. Several large ones would get the whole container killed."""

    def __init__(self) -> None:
        self._borrowed: dict[int, int] = {}
        """What each running program uses beyond its own quarter of the limit."""

    def charge(self, pid: int, memory: int) -> str:
        """Records a program's memory. Returns what it exceeds, if it must be stopped."""
        limit = limits.PROGRAM_MEMORY_BYTES
        if memory > limit:
            return f"more than {limit // limits.MIB} MiB of memory"
        own = self._borrowed[pid] = max(0, memory - limit // 4)
        if sum(self._borrowed.values()) > limit * 3 // 4 and own == max(self._borrowed.values()):
            return f"{memory // limits.MIB} MiB of memory while other large ones were running"
        return ""

    def release(self, pid: int) -> None:
        self._borrowed.pop(pid, None)


@dataclass(frozen=True)
class Budget:
    rendering: Callable[[], bool] = lambda: True
    """Processor time is limited only while this is true."""
    pool: MemoryPool = MemoryPool()  # noqa: RUF009
    """One for the process by default, since runners and overlays all use one container's memory."""

    async def until_exceeded(self, pid: int) -> str:
        """Returns what the program has exceeded, once it does."""
        try:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                memory, seconds = _usage(pid)
                if exceeded := self.pool.charge(pid, memory):
                    return exceeded
                if seconds > limits.PROGRAM_PROCESSOR_SECONDS and self.rendering():
                    return f"more than {limits.PROGRAM_PROCESSOR_SECONDS:g}s of processor time"
        finally:
            self.pool.release(pid)


def _usage(pid: int) -> tuple[int, float]:
    """Resident bytes and processor seconds, or zeros if the program has ended."""
    try:
        program = psutil.Process(pid)
        times = program.cpu_times()
        return program.memory_info().rss, times.user + times.system
    except (psutil.Error, OSError):
        return 0, 0.0
