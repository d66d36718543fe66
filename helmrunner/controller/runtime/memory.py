"""Hands freed memory back to the system.

glibc returns only the end of its heap, so one small object there keeps a whole peak resident.
"""

import asyncio
import ctypes

_SECONDS = 10.0


def trim() -> None:
    """Returns the C allocator's free pages. Other C libraries lack the call, and need none."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))


async def keep_trimming() -> None:
    while True:
        await asyncio.sleep(_SECONDS)
        await asyncio.to_thread(trim)
