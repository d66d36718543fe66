"""Freed memory goes back to the system."""

import platform
import subprocess
import sys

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
    assert returned > 60 or platform.libc_ver()[0] != "glibc"
