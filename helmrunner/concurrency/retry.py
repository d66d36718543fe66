"""Repeats an asynchronous call that failed."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from helmrunner.concurrency.backoff import Backoff

T = TypeVar("T")
AT_ONCE = Backoff()


async def retry(
    call: Callable[[], Awaitable[T]],
    *,
    attempts: int,
    if_error: Callable[[Exception], bool] = lambda _: False,
    if_result: Callable[[T], bool] = lambda _: False,
    backoff: Backoff = AT_ONCE,
    seconds: float = math.inf,
) -> T:
    """Calls again while `if_error` or `if_result` is true, for at most `attempts` calls.

    It also gives up at a failure after `seconds`. The last result or error is the caller's.
    """

    async def attempt() -> T:  # tenacity would not await what a lambda returns.
        return await call()

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, Exception) and if_error(e))
        | tenacity.retry_if_result(if_result),
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_after_delay(seconds),
        wait=backoff.strategy(),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return await retrying(attempt)
