"""Watching a program's memory and processor time.

An rlimit would not do: Go reserves its address space up front, which lets one huge allocation
through, and a program that hits one cannot say so clearly.
"""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from helmrunner.tools import limits

_LOOK_SECONDS = 0.1

_borrowed: dict[int, int] = {}
"""The memory that each running program has beyond its own share."""


@dataclass(frozen=True)
class Budget:
    rendering: Callable[[], bool] = lambda: True
    """Processor time is limited only while this holds."""

    async def until_exceeded(self, pid: int) -> str:
        """Says what was exceeded. Without /proc, as on macOS, it never returns."""
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                memory, seconds = _usage(pid)
                if exceeded := _weigh(pid, memory):
                    return exceeded
                if seconds > limits.PROGRAM_PROCESSOR_SECONDS and self.rendering():
                    return f"more than {limits.PROGRAM_PROCESSOR_SECONDS:g}s of processor time"
        finally:
            _borrowed.pop(pid, None)


def _weigh(pid: int, memory: int) -> str:
    """Several large programs at once would have the kernel end the whole container."""
    limit = limits.PROGRAM_MEMORY_BYTES
    if memory > limit:
        return f"more than {limit // limits.MIB} MiB of memory"
    _borrowed[pid] = max(0, memory - limit // 4)
    if sum(_borrowed.values()) > limit * 3 // 4 and _borrowed[pid] == max(_borrowed.values()):
        return f"{memory // limits.MIB} MiB of memory while other large ones were running"
    return ""


def _usage(pid: int) -> tuple[int, float]:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0, 0.0
    ticks = int(fields[11]) + int(fields[12])
    return int(fields[21]) * os.sysconf("SC_PAGE_SIZE"), ticks / os.sysconf("SC_CLK_TCK")
