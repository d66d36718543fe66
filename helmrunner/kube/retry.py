"""Repeats a write that lost a race, like client-go's `RetryOnConflict`."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from helmrunner.concurrency.retry import retry
from helmrunner.kube.errors import Conflict

T = TypeVar("T")


async def retry_on_conflict(write: Callable[[], Awaitable[T]], *, attempts: int = 10) -> T:
    """Calls `write` again at once after a `Conflict`, and raises the last one.

    `write` must read the object again, or it sends the same stale resourceVersion.
    """
    return await retry(write, attempts=attempts, if_error=lambda error: isinstance(error, Conflict))
