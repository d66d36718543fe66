"""Freed memory goes back to the system."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

from helmrunner.concurrency.tasks import background
from helmrunner.controller.runtime import memory

# Each small buffer that stays keeps glibc from shrinking the heap below it.
FRAGMENTING = """
import psutil
from helmrunner.controller.runtime import memory

pairs = [(bytearray(100_000), bytearray(1000)) for _ in range(1000)]
kept = [small for _, small in pairs]
del pairs
before = psutil.Process().memory_info().rss
memory.trim()
print((before - psutil.Process().memory_info().rss) // 2**20)
"""


def test_the_gaps_between_live_objects_are_returned():
    returned = int(subprocess.check_output([sys.executable, "-c", FRAGMENTING]))
    assert returned > 60


async def test_garbage_is_collected_once_when_work_has_ended(monkeypatch):
    periods, collected, done = [0, 5, 5, 0, 0], [], asyncio.Event()
    readings = [reading for seconds in periods for reading in (0, seconds)]

    def process_time():
        if readings:
            return readings.pop(0)
        done.set()
        return 0

    monkeypatch.setattr(memory, "_SECONDS", 0)
    monkeypatch.setattr(memory, "time", SimpleNamespace(process_time=process_time))
    monkeypatch.setattr(
        memory, "gc", SimpleNamespace(collect=lambda: collected.append([*readings]))
    )
    async with background(memory.keep_trimming()):
        await done.wait()
    assert collected == [[0, 0]], "only the last period is still to come"
