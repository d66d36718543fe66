"""Requests a fetch of a release's sources from their controller, and waits for it.

It asks by `requestedAt`, as `flux reconcile` does, and reads the answer from the status.
"""

import asyncio
import secrets
from collections.abc import Callable

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, ObjectRef
from helmrunner.api.sources import (
    SOURCE_KINDS,
    ExternalArtifact,
    GitRepository,
    HelmChart,
    HelmRepository,
    Source,
)
from helmrunner.concurrency.backoff import Backoff
from helmrunner.controller.context import Context
from helmrunner.formats import durations
from helmrunner.kube import errors
from helmrunner.release import conditions, requests
from helmrunner.release.chart import source as chart_source
from helmrunner.sources.git import includes

_DEFAULT_TIMEOUT = "60s"
_QUEUE_SECONDS = 30.0
"""What a source's controller gets on top of the source's own timeout."""
_POLLING = Backoff(0.05, 1.0)


class FetchFailed(Exception):
    pass


async def fetch(
    context: Context, release: HelmRelease, abandoned: Callable[[], bool], *, included: bool
) -> None:
    """Raises FetchFailed. A source that is missing or suspended is left as it is.

    With `included`, the repositories that a GitRepository includes are fetched too.
    """
    done: set[ObjectRef] = set()

    async def fetch_one(reference: ObjectRef) -> None:
        if reference in done:
            return
        done.add(reference)
        source = await _read(context, *reference)
        if source is None or not _is_fetchable(source):
            return
        if isinstance(source, HelmChart):
            await fetch_one(source.source)
        elif included and isinstance(source, GitRepository):
            for key in includes.keys(source):
                await fetch_one(ObjectRef(source.kind, key))
        if failure := chart_source.failure_of(await _ask(context, source, abandoned)):
            raise FetchFailed(f"{source.kind} '{source.key}' could not be fetched: {failure}")

    try:
        await fetch_one(chart_source.reference_of(release))
    except errors.ApiError as error:
        if error.transient:
            raise
        raise FetchFailed(f"cannot ask for a fetch: {error}") from None


async def _ask(context: Context, source: Source, abandoned: Callable[[], bool]) -> Source:
    name, token = f"{source.kind} '{source.key}'", secrets.token_hex(8)
    patch = {"metadata": {"annotations": {meta.REQUESTED_AT: token}}}
    kube, clock = context.kube, asyncio.get_running_loop().time
    await kube.patch(source.resource, *source.key, patch, manager=requests.MANAGER)
    seconds = durations.parse(getattr(source.spec, "timeout", "") or _DEFAULT_TIMEOUT)
    seconds += _QUEUE_SECONDS
    deadline, pauses = clock() + seconds, _POLLING.delays(factor=1.5)
    while clock() < deadline:
        await asyncio.sleep(next(pauses))
        now = await _read(context, source.kind, source.key)
        if now is None or abandoned():
            raise FetchFailed(f"{name} or the request was removed during the fetch")
        if not _is_fetchable(now) or (_answers(now, token) and await _is_current(context, now)):
            return now
    raise FetchFailed(f"{name} was not fetched within {durations.format(seconds)}")


async def _is_current(context: Context, source: Source) -> bool:
    """Whether a chart is built from its source's newest artifact.

    The chart's controller may answer the request before its cache has that artifact.
    """
    if not isinstance(source, HelmChart) or chart_source.failure_of(source):
        return True
    origin = await _read(context, *source.source)
    artifact = origin.status.artifact if origin else None
    built_from = source.status.observed_source_artifact_revision
    return not (artifact and built_from) or built_from == artifact.revision


async def _read(context: Context, kind: str, key: Key) -> Source | None:
    """Reads the live object and updates its store, so the reconcile sees what was fetched."""
    model = SOURCE_KINDS[kind]
    if store := context.stores.get(model):
        watched: Source | None = await store.refresh(key)
        return watched
    found = await context.kube.find(model.resource, *key)
    return model.parse(found) if found else None


def _is_fetchable(source: Source) -> bool:
    if isinstance(source, ExternalArtifact) or source.spec.suspend:
        return False
    return not (isinstance(source, HelmRepository) and source.spec.type == "oci")


def _answers(source: Source, token: str) -> bool:
    """Whether the status answers our request, or a later one such as another release's."""
    handled = getattr(source.status, "last_handled_reconcile_at", "")
    ready = conditions.find(source.status.conditions, conditions.READY)
    working = ready is not None and ready.status == "Unknown"
    return handled in (token, source.requested_at or token) and not working
