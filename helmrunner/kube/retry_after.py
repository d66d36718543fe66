"""Waits as long as a busy API server asks, like client-go."""

import asyncio

from helmrunner.kube.errors import ApiError

MAX_SECONDS = 60
"""All the waits of one request, so that a tenant's server cannot keep a worker for long."""
_MAX_RETRIES = 10


class RetryAfter:
    """The waits that are left for one request."""

    def __init__(self) -> None:
        self._retries, self._seconds = _MAX_RETRIES, MAX_SECONDS

    async def wait(self, error: ApiError) -> bool:
        """Returns whether it waited, so that the request is to be sent again."""
        if error.retry_after is None or not self._retries or error.retry_after > self._seconds:
            return False
        self._retries -= 1
        self._seconds -= error.retry_after
        await asyncio.sleep(error.retry_after)
        return True
