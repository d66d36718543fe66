"""Watching a program's memory and processor time.

An rlimit would not do: Go reserves its address space up front, which lets one huge allocation
through, and a program that hits one cannot say so clearly.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from helmrunner.release import limits

_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Budget:
    rendering: Callable[[], bool] = lambda: True
    """Processor time is limited only while this holds."""

    async def until_exceeded(self, pid: int) -> str:
        """Says what was exceeded. Without /proc, as on macOS, it never returns."""
        with contextlib.suppress(OSError):
            # Should the container run out of memory first, the kernel is to pick the program.
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            memory, seconds = _usage(pid)
            if memory > limits.PROGRAM_MEMORY_BYTES:
                return f"more than {limits.PROGRAM_MEMORY_BYTES // limits.MIB} MiB of memory"
            if seconds > limits.PROGRAM_PROCESSOR_SECONDS and self.rendering():
                return f"more than {limits.PROGRAM_PROCESSOR_SECONDS:g}s of processor time"


def _usage(pid: int) -> tuple[int, float]:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0, 0.0
    ticks = int(fields[11]) + int(fields[12])
    return int(fields[21]) * os.sysconf("SC_PAGE_SIZE"), ticks / os.sysconf("SC_CLK_TCK")
