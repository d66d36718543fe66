"""Starts and stops asyncio tasks, so that none outlives its caller."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """Cancels the tasks and waits until they have ended. Their errors are dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def background(work: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    """Runs `work` during the block, then cancels it and waits until it has ended.

    An error stays in the task, so asyncio logs it unless the caller takes the result.
    """
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


async def run_all(
    work: Callable[[S], Awaitable[T]],
    items: Iterable[S],
    limit: int = 0,
    *,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[T]:
    """The results in order, from at most `limit` calls at once. An error cancels the others.

    The default suits work that waits for a program: it keeps every processor busy.
    """
    slots = asyncio.Semaphore(limit or min(16, (os.cpu_count() or 1) + 2))
    finished = itertools.count(1)

    async def one(item: S) -> T:
        async with slots:
            result = await work(item)
        on_progress(next(finished), len(tasks))
        return result

    tasks = [asyncio.create_task(one(item)) for item in items]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        await cancel_and_wait(*tasks)


async def first_to_finish(*work: Awaitable[T]) -> T:
    """The result or error of whichever ends first, once the others have been cancelled.

    Of several that end together, the earliest argument counts.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        await cancel_and_wait(*tasks)
