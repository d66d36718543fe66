"""Runs work that involves CEL away from the event loop, on a thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_executor = ThreadPoolExecutor(1, "cel")


async def run(work: Callable[[], _T]) -> _T:
    return await asyncio.get_running_loop().run_in_executor(_executor, work)
