"""Asks a source's controller for a fetch, by `requestedAt` as `flux reconcile` does."""

import asyncio
import secrets
from collections.abc import AsyncIterator

from helmrunner.api import meta
from helmrunner.api.sources import ExternalArtifact, HelmRepository, Source
from helmrunner.concurrency.backoff import Backoff
from helmrunner.formats import durations
from helmrunner.kube.client import KubeClient
from helmrunner.release import conditions, requests

_DEFAULT_TIMEOUT = "60s"
_QUEUE_SECONDS = 30.0
"""What a source's controller gets on top of the source's own timeout."""
_POLLING = Backoff(0.05, 1.0)


def is_static(source: Source) -> bool:
    """Whether it is a HelmRepository of type oci, which is never fetched and has no status."""
    return isinstance(source, HelmRepository) and source.spec.type == "oci"


def why_not(source: Source) -> str:
    """Why no controller would answer a request. It is empty if one would."""
    if isinstance(source, ExternalArtifact):
        return "another controller publishes it"
    if is_static(source):
        return "a registry has no index, so a sync of each release fetches its chart"
    return "it is suspended" if source.spec.suspend else ""


async def submit(kube: KubeClient, source: Source) -> str:
    """Returns the request's token."""
    token = secrets.token_hex(8)
    patch = {"metadata": {"annotations": {meta.REQUESTED_AT: token}}}
    await kube.patch(source.resource, *source.key, patch, manager=requests.MANAGER)
    return token


def seconds_for(source: Source) -> float:
    """How long the answer may take."""
    return durations.parse(getattr(source.spec, "timeout", "") or _DEFAULT_TIMEOUT) + _QUEUE_SECONDS


async def polls(seconds: float) -> AsyncIterator[None]:
    """Yields whenever the source should be read again, until the time is up."""
    clock = asyncio.get_running_loop().time
    deadline, pauses = clock() + seconds, _POLLING.delays(factor=1.5)
    while clock() < deadline:
        await asyncio.sleep(next(pauses))
        yield


def is_working(source: Source) -> bool:
    ready = conditions.find(source.status.conditions, conditions.READY)
    return ready is not None and ready.status == "Unknown"


def is_answered(source: Source, token: str) -> bool:
    """Whether the status answers our request, or a later one such as another release's."""
    handled = getattr(source.status, "last_handled_reconcile_at", "")
    return handled in (token, source.requested_at or token) and not is_working(source)
