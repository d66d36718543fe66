"""Lets the controller start while the API server is down, overloaded or itself starting."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import aiohttp

from helmrunner.concurrency.backoff import Backoff
from helmrunner.controller.errors import StartError
from helmrunner.controller.runtime.store import Store
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

_log = logging.getLogger(__name__)
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 5.0
_READINESS_TIMEOUT = aiohttp.ClientTimeout(total=10)

T = TypeVar("T")


class StartupRetry:
    """Repeats a step of the start for as long as the cause of its `StartError` is transient."""

    def __init__(self) -> None:
        self.obstacle = ""

    async def run(self, kube: KubeClient, step: Callable[[], Awaitable[T]]) -> T:
        delays, server_is_ready = Backoff(_FIRST_DELAY, _LONGEST_DELAY).delays(), False
        try:
            while True:
                try:
                    return await step()
                except StartError as error:
                    cause = error.__cause__
                    # A server that is starting knows neither our rights nor the custom kinds.
                    early = isinstance(cause, errors.Forbidden | errors.NotFound)
                    if not (_is_transient(cause) or (early and not server_is_ready)):
                        raise
                server_is_ready = early and await _is_ready(kube)
                if not server_is_ready:
                    if self.obstacle != (obstacle := f"waiting for the API server: {cause}"):
                        _log.warning("waiting for the API server: %s", cause)
                    self.obstacle = obstacle
                    await asyncio.sleep(next(delays))
        finally:
            self.obstacle = ""


async def prime(stores: Iterable[Store[Any]]) -> None:
    """Fills the stores. A retry fills all again, so that none is as old as the outage."""
    for store in stores:
        resource = store.resource
        try:
            await store.prime()
        except errors.NotFound as error:
            raise StartError(
                f"the cluster does not serve {resource.kind} in {resource.api_version}. "
                "Install the CRDs with: helmrunner crds | kubectl apply --server-side -f -"
            ) from error
        except errors.KubeError as error:
            raise StartError(f"cannot list {resource.plural}: {error}") from error


def _is_transient(cause: BaseException | None) -> bool:
    if not isinstance(cause, errors.KubeError):
        return False
    if isinstance(cause, errors.ApiError) and cause.code == 410:  # A paged list expired.
        return True
    return cause.transient and not isinstance(
        cause.__cause__, aiohttp.ClientConnectorCertificateError
    )


async def _is_ready(kube: KubeClient) -> bool:
    try:
        async with kube.stream("GET", "/readyz", timeout=_READINESS_TIMEOUT) as response:
            return response.ok or response.status == 404  # A proxy may not forward it.
    except errors.KubeError:
        return False
