"""From a HelmRelease's source to the chart that it is to run."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import (
    SOURCE_KINDS,
    Bucket,
    ExternalArtifact,
    GitRepository,
    HelmChart,
    HelmRepository,
    OCIRepository,
    Source,
)
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders.cache import FolderCache
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.preview import next_source
from helmrunner.release import annotations, history
from helmrunner.release.chart import from_folder, references
from helmrunner.release.chart import source as chart_source_module
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.requests import DesiredChange
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.manifests import content as manifests_content
from helmrunner.sources.manifests.content import FolderContent

_REMEMBERED_CHARTS = 512
_PATIENCE_SECONDS = 2.0
_BY_SOURCE = "source"


@dataclass(frozen=True)
class ChartVersion:
    """Enough of a chart to tell whether the release runs it."""

    source: Source
    name: str
    version: str
    app_version: str
    oci_digest: str
    content: FolderContent | None = None
    """Set when the chart stands for a folder of manifests."""
    pinned: bool = False
    """Built from a commit that a sync chose, whose version need not differ from any other's."""


class Charts:
    def __init__(
        self,
        context: Context,
        artifacts: Artifacts,
        folders: FolderCache,
        wake: Callable[[Key], None],
    ) -> None:
        self._context = context
        self._gates = context.settings.feature_gates
        self._artifacts = artifacts
        self._folders = folders
        self._wake = wake
        self._awaited: dict[tuple[str, Key], asyncio.Event] = {}
        self._pinned: dict[Key, tuple[object, Source]] = {}
        self._read: dict[str, Chart] = {}
        self._releases = context.store(HelmRelease)
        self._releases.index(
            _BY_SOURCE, lambda release: [chart_source_module.reference_of(release)]
        )
        context.store(Bucket).subscribe(self._source_changed)
        context.store(GitRepository).subscribe(self._source_changed)
        context.store(HelmChart).subscribe(self._source_changed)
        context.store(OCIRepository).subscribe(self._source_changed)
        if self._gates.external_artifact:
            context.store(ExternalArtifact).subscribe(self._source_changed)

    def check_reference(self, release: HelmRelease) -> None:
        restricted = self._context.settings.no_cross_namespace_refs
        if refusal := references.refusal(release, self._gates, no_cross_namespace=restricted):
            raise Blocked(refusal.reason, refusal.message, until="change")

    async def resolve(self, release: HelmRelease, revision: str = "") -> ChartVersion:
        """`revision` takes the place of the version, tag or commit that the spec selects."""
        self.check_reference(release)
        source = await self._usable_source(*chart_source_module.reference_of(release))
        if revision:
            source = await self._at_revision(release, source, revision)
        return await self._version(release, source, revision)

    async def at_origin(self, release: HelmRelease) -> tuple[ChartVersion, tuple[str, ...]]:
        """What a preview shows now, and the names of its files. No source object is changed."""
        try:
            await self._refresh_index(release)
            found = await next_source.find(self._artifacts, StoreLookup(self._context), release)
        except SourceError as error:
            raise Blocked("ArtifactFailed", str(error)) from None
        return await self._version(release, found.source, ""), found.contents

    async def why_not_as_previewed(self, change: DesiredChange, name: str) -> str:
        """Checks the files if `name` covers only their origin, as Flux may keep an older build."""
        by_origin = replace(change, contents=change.contents[1:])
        if not by_origin.contents or name != by_origin.id:
            return ""
        source = await self._usable_source(*chart_source_module.reference_of(change.release))
        try:
            fetched = chart_source_module.artifact_of(source).digest == change.contents[0]
            if fetched and await next_source.matches_origin(self._artifacts, source):
                return ""
            why = "has other files than the diff showed, which were the origin's"
        except (SourceError, ChartError) as error:
            why = f"cannot be compared with the origin's, which the diff showed: {error}"
        return (
            f"version {change.chart_version} in HelmChart '{source.key}' {why}. Give the chart a "
            f"new version, or release that build with `--change {change.id}`"
        )

    async def _version(self, release: HelmRelease, source: Source, revision: str) -> ChartVersion:
        if (folder := annotations.folder(release)) is not None:
            content = await self._folders.content(source, folder)
            name = from_folder.NAME
            return ChartVersion(source, name, content.version, content.revision, "", content)
        oci_digest = chart_source_module.oci_digest_of(source)
        pinned = chart_source_module.is_pinned(source, revision)
        running = history.latest(release.status.history)
        if running and chart_source_module.is_running(release, source):
            # So a settled release needs no download, even with its origin down.
            name, version = running.chart_name, running.chart_version
            return ChartVersion(
                source, name, version, running.app_version, oci_digest, None, pinned
            )
        chart = self._read.get(chart_source_module.artifact_of(source).digest)
        if chart is None:
            async with self._open(source) as chart:
                pass
        track = not self._gates.disable_chart_digest_tracking
        try:
            version = chart_source_module.released_version(
                source, chart.version, track_digest=track
            )
        except RevisionMismatch as error:
            raise Blocked("ChartMutateError", str(error)) from None
        return ChartVersion(
            source, chart.name, version, chart.app_version, oci_digest, None, pinned
        )

    @contextlib.asynccontextmanager
    async def open(self, wanted: ChartVersion, release: HelmRelease) -> AsyncIterator[Chart]:
        if wanted.content:
            async with manifests_content.as_chart(wanted.content, release) as chart:
                yield chart
            return
        async with self._open(wanted.source) as chart:
            if chart.version == wanted.version:
                yield chart
                return
            # No flag of Helm's overrides a chart's version.
            with tempfile.TemporaryDirectory(prefix="helmrunner-chart-") as directory:
                copy = Path(directory, "chart.tgz")
                yield await asyncio.to_thread(chart.with_version, wanted.version, copy)

    @contextlib.asynccontextmanager
    async def _open(self, source: Source) -> AsyncIterator[Chart]:
        digest = chart_source_module.artifact_of(source).digest
        async with contextlib.AsyncExitStack() as stack:
            try:
                path = await stack.enter_async_context(self._artifacts.open(source))
                path = stack.enter_context(_held_open(path))
                chart = self._read.pop(digest, None) or await asyncio.to_thread(Chart.read, path)
            except (SourceError, ChartError) as error:
                raise Blocked("ArtifactFailed", f"Could not load chart: {error}") from error
            self._read[digest] = chart
            if len(self._read) > _REMEMBERED_CHARTS:
                del self._read[next(iter(self._read))]
            yield replace(chart, path=path)

    async def _at_revision(self, release: HelmRelease, source: Source, revision: str) -> Source:
        """Fetched once, so that a held branch does not move on."""
        wanted = revision, source.metadata.uid, source.metadata.generation
        known, pinned = self._pinned.get(release.key, (None, source))
        if known != wanted:
            lookup = StoreLookup(self._context)
            try:
                await self._refresh_index(release)
                pinned = await revisions.source_at(self._artifacts, lookup, release, revision)
            except SourceError as error:
                raise Blocked(
                    "ArtifactFailed", f"cannot get revision {revision}: {error}"
                ) from None
            self._pinned[release.key] = wanted, pinned
        return pinned

    async def _refresh_index(self, release: HelmRelease) -> None:
        """The index that was last downloaded may be older than the one that a preview saw."""
        source = await revisions.source_of(StoreLookup(self._context), release)
        origin = await self._artifacts.source_of(source) if isinstance(source, HelmChart) else None
        if isinstance(origin, HelmRepository) and origin.spec.type != "oci":
            with contextlib.suppress(SourceError):  # The older one may do.
                await self._artifacts.repositories.fetch_index(origin)

    def unpin(self, key: Key) -> None:
        self._pinned.pop(key, None)

    async def _usable_source(self, kind: str, key: Key) -> Source:
        store = self._context.store(SOURCE_KINDS[kind])
        source = await store.refresh(key) if self._gates.direct_source_fetch else store.get(key)
        if source and chart_source_module.is_being_fetched(source):
            await self._wait_a_moment((kind, key))
            source = store.get(key)
        if source is None:
            message = f"could not get Source object: {kind} '{key}' not found"
            raise Blocked("ArtifactFailed", message, until="event")
        if why := chart_source_module.why_unusable(source):
            raise Blocked("SourceNotReady", f"{kind} '{key}' is not ready: {why}", until="event")
        return source

    async def _wait_a_moment(self, reference: tuple[str, Key]) -> None:
        """A cached chart is there within milliseconds, which is no cause for Ready=False."""
        fetched = self._awaited.setdefault(reference, asyncio.Event())
        try:
            await asyncio.wait_for(fetched.wait(), _PATIENCE_SECONDS)
        except TimeoutError:
            self._awaited.pop(reference, None)

    def _source_changed(self, old: Source | None, new: Source | None) -> None:
        source = new or old
        if source is None or not self._context.started or _offer(old) == _offer(new):
            return
        reference = (source.kind, source.key)
        if new and chart_source_module.is_being_fetched(new):
            return
        if fetched := self._awaited.pop(reference, None):
            fetched.set()
        for key in self._releases.lookup(_BY_SOURCE, reference):
            self._wake(key)


@contextlib.contextmanager
def _held_open(path: Path) -> Iterator[Path]:
    """A path that stays valid if the cache is wiped while the action waits for its turn."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise ChartError(f"cannot read the chart archive: {error.strerror}") from error
    with file:
        held = Path("/proc/self").resolve() / "fd" / str(file.fileno())
        yield held if held.exists() else path


def _offer(source: Source | None) -> object:
    """What of a source matters to a release."""
    if source is None:
        return None
    artifact = source.status.artifact
    return chart_source_module.why_unusable(source) or (
        artifact and (artifact.revision, artifact.digest)
    )
