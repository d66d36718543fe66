"""Hands freed memory back to the system.

glibc returns only the end of its heap, so one small object there keeps a whole peak resident.
"""

import asyncio
import ctypes
import gc
import time

_SECONDS = 10.0
_BUSY_SECONDS = 0.5
"""More processor time than this in one period counts as work."""


def trim() -> None:
    """Returns the C allocator's free pages. Other C libraries lack the call, and need none."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))


async def keep_trimming() -> None:
    """Also collects garbage once work has ended, since an idle process never would."""
    was_busy = False
    while True:
        used = time.process_time()
        await asyncio.sleep(_SECONDS)
        is_busy = time.process_time() - used > _BUSY_SECONDS
        if was_busy and not is_busy:
            gc.collect()
        was_busy = is_busy
        await asyncio.to_thread(trim)
