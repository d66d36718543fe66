"""From a HelmRelease's source to the chart that it is to run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import Artifact, HelmChart, Source
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.release import conditions, history
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError

_REMEMBERED_CHARTS = 512
_PATIENCE_SECONDS = 2.0


@dataclass(frozen=True)
class ChartVersion:
    """Enough of a chart to tell whether the release runs it."""

    source: Source
    name: str
    version: str
    app_version: str
    oci_digest: str = ""


def source_of(release: HelmRelease) -> tuple[str, Key] | None:
    """The kind and name of the object whose artifact is the chart."""
    if reference := release.spec.chart_ref:
        namespace = reference.namespace or release.metadata.namespace
        return reference.kind, Key(namespace, reference.name)
    return (HelmChart.resource.kind, release.helm_chart_key) if release.spec.chart else None


class Charts:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._store = context.store(HelmChart)
        self._store.subscribe(self._source_changed)
        self._awaited: dict[Key, asyncio.Event] = {}
        self._read: dict[str, Chart] = {}

    async def resolve(self, release: HelmRelease) -> ChartVersion:
        source = await self._usable_source(release)
        artifact = _artifact(source)
        running = history.latest(release.status.history)
        announced = (source.status.observed_chart_name, artifact.revision)
        if running and (running.chart_name, running.chart_version) == announced:
            # So a settled release needs no download, even with its origin down.
            return ChartVersion(source, *announced, running.app_version)
        chart = self._read.get(artifact.digest)
        if chart is None:
            async with self._open(source) as chart:
                pass
        return ChartVersion(source, chart.name, chart.version, chart.app_version)

    @contextlib.asynccontextmanager
    async def open(self, wanted: ChartVersion) -> AsyncIterator[Chart]:
        async with self._open(wanted.source) as chart:
            yield chart

    @contextlib.asynccontextmanager
    async def _open(self, source: Source) -> AsyncIterator[Chart]:
        digest = _artifact(source).digest
        async with contextlib.AsyncExitStack() as stack:
            with _as_artifact_failure():
                path = await stack.enter_async_context(self._artifacts.open(source))
                chart = self._read.pop(digest, None) or await asyncio.to_thread(Chart.read, path)
            self._read[digest] = chart
            if len(self._read) > _REMEMBERED_CHARTS:
                del self._read[next(iter(self._read))]
            yield replace(chart, path=path)

    async def _usable_source(self, release: HelmRelease) -> HelmChart:
        reference = source_of(release)
        if reference is None:
            message = "either spec.chart or spec.chartRef must be set"
            raise Blocked("ArtifactFailed", message, until="change")
        kind, key = reference
        if kind != HelmChart.resource.kind:
            raise Blocked("Unsupported", f"a chartRef to {kind} is not supported", until="change")
        if (source := self._store.get(key)) and _is_being_fetched(source):
            await self._wait_a_moment(key)
            source = self._store.get(key)
        if source is None:
            message = f"could not get Source object: {kind} '{key}' not found"
            raise Blocked("ArtifactFailed", message, until="event")
        if why := why_unusable(source):
            raise Blocked("SourceNotReady", f"{kind} '{key}' is not ready: {why}", until="event")
        return source

    async def _wait_a_moment(self, key: Key) -> None:
        """A cached chart is there within milliseconds, which is no cause for Ready=False."""
        fetched = self._awaited.setdefault(key, asyncio.Event())
        try:
            await asyncio.wait_for(fetched.wait(), _PATIENCE_SECONDS)
        except TimeoutError:
            self._awaited.pop(key, None)

    def _source_changed(self, old: HelmChart | None, new: HelmChart | None) -> None:
        source = new or old
        done = new is None or not _is_being_fetched(new)
        if source and done and (fetched := self._awaited.pop(source.key, None)):
            fetched.set()


def _artifact(source: Source) -> Artifact:
    assert source.status.artifact is not None, "only usable sources get this far"
    return source.status.artifact


def _is_being_fetched(source: Source) -> bool:
    generation = source.metadata.generation
    ready = conditions.find(source.status.conditions, conditions.READY)
    failed = ready is not None and (ready.status, ready.observed_generation) == (
        "False",
        generation,
    )
    return source.status.observed_generation != generation and not failed


def why_unusable(source: Source) -> str | None:
    """A source that fails to refresh stays usable with the artifact that it has."""
    status = source.status
    ready = conditions.find(status.conditions, conditions.READY)
    failure = ready.message if ready and ready.status == "False" else None
    if _is_being_fetched(source):
        return "latest generation of object has not been reconciled"
    if status.observed_generation != source.metadata.generation:
        return failure
    if (
        stalled := conditions.find(status.conditions, conditions.STALLED)
    ) and stalled.status == "True":
        return stalled.message
    return None if status.artifact else failure or "does not have an artifact"


@contextlib.contextmanager
def _as_artifact_failure() -> Iterator[None]:
    try:
        yield
    except (SourceError, ChartError) as error:
        raise Blocked("ArtifactFailed", f"Could not load chart: {error}") from error
