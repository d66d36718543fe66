"""Requests a fetch of a release's sources from their controller, and waits for it."""

from collections.abc import Callable

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS, GitRepository, HelmChart, Source
from helmrunner.controller.context import Context
from helmrunner.formats import durations
from helmrunner.kube import errors
from helmrunner.release.chart import source as chart_source
from helmrunner.sources import fetch_request, redaction
from helmrunner.sources.git import includes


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
        if source is None or fetch_request.why_not(source):
            return
        if isinstance(source, HelmChart):
            await fetch_one(source.source)
        elif included and isinstance(source, GitRepository):
            for key in includes.keys(source):
                await fetch_one(ObjectRef(source.kind, key))
        if failure := chart_source.failure_of(await _ask(context, source, abandoned)):
            why = redaction.of_source(source, failure)
            raise FetchFailed(f"{source.kind} '{source.key}' could not be fetched: {why}")

    try:
        await fetch_one(chart_source.reference_of(release))
    except errors.ApiError as error:
        if error.transient:
            raise
        raise FetchFailed(f"cannot ask for a fetch: {error}") from None


async def _ask(context: Context, source: Source, abandoned: Callable[[], bool]) -> Source:
    name, token = f"{source.kind} '{source.key}'", await fetch_request.submit(context.kube, source)
    seconds = fetch_request.seconds_for(source)
    async for _ in fetch_request.polls(seconds):
        now = await _read(context, source.kind, source.key)
        if now is None or abandoned():
            raise FetchFailed(f"{name} or the request was removed during the fetch")
        answered = fetch_request.is_answered(now, token)
        if fetch_request.why_not(now) or (answered and await _is_current(context, now)):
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
