"""Resolves a HelmRelease's source to a chart version, and opens that chart."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, ObjectRef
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
from helmrunner.concurrency.lru import LRU
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders.cache import FolderCache
from helmrunner.controller.releases.inputs import local_charts
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.formats import yaml
from helmrunner.helm.chart import Chart, ChartError
from helmrunner.helm.chart import content as chart_content
from helmrunner.preview import next_source
from helmrunner.preview.rollout import passed_chart
from helmrunner.release import annotations, history
from helmrunner.release.chart import from_folder, references
from helmrunner.release.chart import source as chart_source
from helmrunner.release.chart.local import LocalChart
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.requests import DesiredChange
from helmrunner.release.rollout.charts import ChartId
from helmrunner.sources import redaction, revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.manifests.content import FolderContent, as_chart

_CACHED_CHARTS = 512
_PASSED_PER_RELEASE = 4
_FETCH_WAIT_SECONDS = 2.0
_BY_SOURCE = "source"


@dataclass(frozen=True)
class ChartVersion:
    """Enough of a chart to tell whether the release runs it."""

    source: Source | None
    """None for local files."""
    name: str
    version: str
    app_version: str
    oci_digest: str
    content: FolderContent | None = None
    """Set when the chart stands for a folder of manifests."""
    pinned: bool = False
    """Whether a sync chose the commit. Its chart can have the same version as another's."""
    local: LocalChart | None = None

    @property
    def source_revision(self) -> str:
        if self.local:
            return self.local.revision
        return chart_source.revision_of(self.source) if self.source else ""


@dataclass
class Charts:
    context: Context
    artifacts: Artifacts
    folders: FolderCache
    enqueue: Callable[[Key], None]

    def __post_init__(self) -> None:
        self._gates = self.context.settings.feature_gates
        self._lookup = StoreLookup(self.context)
        self._awaited: dict[ObjectRef, asyncio.Event] = {}
        self._pinned: dict[Key, tuple[object, Source]] = {}
        self._passed: dict[Key, LRU[Source]] = {}
        self._metadata: LRU[Chart] = LRU(_CACHED_CHARTS)
        """The charts that have been read, by digest. Their paths are no longer valid."""
        self._local: dict[Key, ChartVersion] = {}
        self._releases = self.context.store(HelmRelease)

    def subscribe(self) -> None:
        self._releases.index(_BY_SOURCE, lambda release: [chart_source.reference_of(release)])
        models: list[type[Source]] = [Bucket, GitRepository, HelmChart, OCIRepository]
        if self._gates.external_artifact:
            models.append(ExternalArtifact)
        for model in models:
            self.context.on_change(model, _fingerprint, self._source_changed)

    def check_reference(self, release: HelmRelease) -> None:
        restricted = self.context.settings.no_cross_namespace_refs
        if refusal := references.refusal(release, self._gates, no_cross_namespace=restricted):
            raise Blocked(refusal.reason, refusal.message, until="change")

    async def resolve(self, release: HelmRelease, revision: str = "") -> ChartVersion:
        """`revision` takes the place of the version, tag or commit that the spec selects."""
        self.check_reference(release)
        source = await self._usable_source(chart_source.reference_of(release))
        if revision:
            source = await self._at_revision(release, source, revision)
        return await self._version(release, source, revision)

    async def resolve_passed(
        self, release: HelmRelease, revision: str, content: str
    ) -> ChartVersion:
        """Another version of a follower's range, which is fetched once for that `content`."""
        source = await self._usable_source(chart_source.reference_of(release))
        known = self._passed.setdefault(release.key, LRU(_PASSED_PER_RELEASE))
        key = revision, content, source.metadata.uid, source.metadata.generation
        if (found := known.get(key)) is None:
            known.put(key, found := await self._fetch_revision(release, revision))
        return await self._version(release, found, "")

    async def identify(self, chart: ChartVersion) -> ChartId:
        """Names a source's chart by its content. It is opened only if it has not been read yet."""
        source = chart.source
        assert source is not None
        if chart.content:
            content = from_folder.digest_in(chart.version)
        else:
            content = passed_chart.comparable(source, (await self._read_once(source)).content)
        return passed_chart.identify(source, chart.name, chart.version, content)

    async def resolve_local(self, release: HelmRelease, files: LocalChart) -> ChartVersion:
        """Reads the Secrets of a `sync --chart` once. `open` reads them again."""
        is_folder = annotations.folder(release) is not None
        known = self._local.get(release.key)
        if known and (known.local, bool(known.content)) == (files, is_folder):
            return known
        namespace, content = release.metadata.namespace, None
        async with local_charts.open_chart(self.context.kube, namespace, files) as chart:
            if is_folder:
                content = await asyncio.to_thread(_folder_in, chart)
        described = chart.name, chart.version, chart.app_version
        found = ChartVersion(None, *described, "", content, pinned=True, local=files)
        self._local[release.key] = found
        return found

    async def at_origin(self, release: HelmRelease) -> tuple[ChartVersion, tuple[str, ...]]:
        """What a preview shows now, and the names of its files. No source object is changed."""
        try:
            await self._refresh_index(release)
            found = await next_source.find(self.artifacts, self._lookup, release)
        except SourceError as error:
            raise Blocked(reasons.ARTIFACT_FAILED, str(error)) from None
        return await self._version(release, found.source, ""), found.contents

    async def why_not_as_previewed(self, change: DesiredChange, name: str) -> str:
        """Why the HelmChart's files differ from those that the diff `name` showed, if they do.

        A diff may have read the origin, while Flux keeps an older build of the same version.
        """
        by_origin = replace(change, contents=change.contents[1:])
        if not by_origin.contents or name != by_origin.id:
            return ""
        source = await self._usable_source(chart_source.reference_of(change.release))
        try:
            fetched = chart_source.artifact_of(source).digest == change.contents[0]
            if fetched and await next_source.matches_origin(self.artifacts, source):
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
            content = await self.folders.content(source, folder)
            name = from_folder.NAME
            return ChartVersion(source, name, content.version, content.revision, "", content)
        oci_digest = chart_source.oci_digest_of(source)
        pinned = chart_source.is_pinned(source, revision)
        described = functools.partial(ChartVersion, source, oci_digest=oci_digest, pinned=pinned)
        running = history.latest(release.status.history)
        if running and chart_source.is_running(release, source):
            # The history names the chart, so this needs no download and no working origin.
            return described(running.chart_name, running.chart_version, running.app_version)
        chart = await self._read_once(source)
        track = not self._gates.disable_chart_digest_tracking
        try:
            version = chart_source.released_version(source, chart.version, track_digest=track)
        except RevisionMismatch as error:
            raise Blocked("ChartMutateError", str(error)) from None
        return described(chart.name, version, chart.app_version)

    async def _read_once(self, source: Source) -> Chart:
        if known := self._metadata.get(chart_source.artifact_of(source).digest):
            return known
        async with self._open(source) as chart:
            return chart

    @contextlib.asynccontextmanager
    async def open(self, desired: ChartVersion, release: HelmRelease) -> AsyncIterator[Chart]:
        if desired.content:
            async with as_chart(desired.content, release) as chart:
                yield replace(chart, content=from_folder.digest_in(chart.version))
            return
        if desired.local:
            kube, namespace = self.context.kube, release.metadata.namespace
            async with local_charts.open_chart(kube, namespace, desired.local) as chart:
                yield replace(
                    chart, content=await asyncio.to_thread(chart_content.digest, chart.path)
                )
            return
        assert desired.source is not None
        async with self._open(desired.source) as chart:
            if chart.version == desired.version:
                yield chart
                return
            # The chart is copied, because no flag of Helm's overrides a chart's version.
            with tempfile.TemporaryDirectory(prefix="helmrunner-chart-") as directory:
                copy = Path(directory, "chart.tgz")
                yield await asyncio.to_thread(chart.with_version, desired.version, copy)

    @contextlib.asynccontextmanager
    async def _open(self, source: Source) -> AsyncIterator[Chart]:
        digest = chart_source.artifact_of(source).digest
        async with contextlib.AsyncExitStack() as stack:
            try:
                path = await stack.enter_async_context(self.artifacts.open(source))
                path = stack.enter_context(_kept_open(path))
                chart = self._metadata.get(digest) or await asyncio.to_thread(_read, path)
            except (SourceError, ChartError) as error:
                raise Blocked(reasons.ARTIFACT_FAILED, f"Could not load chart: {error}") from error
            self._metadata.put(digest, chart)
            yield replace(chart, path=path, content=passed_chart.comparable(source, chart.content))

    async def _at_revision(self, release: HelmRelease, source: Source, revision: str) -> Source:
        """The source at `revision`. It is fetched once, so that a held branch does not advance."""
        desired = revision, source.metadata.uid, source.metadata.generation
        known, pinned = self._pinned.get(release.key, (None, source))
        if known != desired:
            pinned = await self._fetch_revision(release, revision)
            self._pinned[release.key] = desired, pinned
        return pinned

    async def _fetch_revision(self, release: HelmRelease, revision: str) -> Source:
        try:
            await self._refresh_index(release)
            return await revisions.source_at(self.artifacts, self._lookup, release, revision)
        except SourceError as error:
            message = f"cannot get revision {revision}: {error}"
            raise Blocked(reasons.ARTIFACT_FAILED, message) from None

    async def _refresh_index(self, release: HelmRelease) -> None:
        """Downloads the repository's index again, because a preview may have seen a newer one."""
        source = await revisions.source_of(self._lookup, release)
        origin = await self.artifacts.source_of(source) if isinstance(source, HelmChart) else None
        if isinstance(origin, HelmRepository) and origin.spec.type != "oci":
            with contextlib.suppress(SourceError):  # The older index may have the version.
                await self.artifacts.repositories.fetch_index(origin)

    def unpin(self, key: Key) -> None:
        self._pinned.pop(key, None)
        self._passed.pop(key, None)
        self._local.pop(key, None)

    async def _usable_source(self, reference: ObjectRef) -> Source:
        kind, key = reference
        store = self.context.store(SOURCE_KINDS[kind])
        source = await store.refresh(key) if self._gates.direct_source_fetch else store.get(key)
        if source and chart_source.is_being_fetched(source):
            await self._wait_for_fetch(reference)
            source = store.get(key)
        if source is None:
            message = f"could not get Source object: {kind} '{key}' not found"
            raise Blocked(reasons.ARTIFACT_FAILED, message, until="event")
        if why := chart_source.why_unusable(source):
            message = f"{kind} '{key}' is not ready: {redaction.of_source(source, why)}"
            raise Blocked(reasons.SOURCE_NOT_READY, message, until="event")
        return source

    async def _wait_for_fetch(self, reference: ObjectRef) -> None:
        """Waits briefly, so that a fetch that takes milliseconds causes no Ready=False."""
        fetched = self._awaited.setdefault(reference, asyncio.Event())
        try:
            await asyncio.wait_for(fetched.wait(), _FETCH_WAIT_SECONDS)
        except TimeoutError:
            self._awaited.pop(reference, None)

    def _source_changed(self, reference: ObjectRef, new: Source | None) -> None:
        if new and chart_source.is_being_fetched(new):
            return
        if fetched := self._awaited.pop(reference, None):
            fetched.set()
        for key in self._releases.lookup(_BY_SOURCE, reference):
            self.enqueue(key)


def _read(path: Path) -> Chart:
    return replace(Chart.read(path), content=chart_content.digest(path))


def _folder_in(chart: Chart) -> FolderContent:
    """The folder that the chart was made from. Its version is a digest of the objects."""
    with contextlib.suppress(yaml.YAMLError):
        objects = from_folder.objects_in(chart.files())
        if from_folder.version(objects) == chart.version:
            return FolderContent(objects, chart.version, chart.app_version)
    raise local_charts.Unreadable("they are not a folder of manifests")


@contextlib.contextmanager
def _kept_open(path: Path) -> Iterator[Path]:
    """A path that stays valid if the cache is wiped while the action waits for a slot."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise ChartError(f"cannot read the chart archive: {error.strerror}") from error
    with file:
        by_descriptor = Path("/proc/self").resolve() / "fd" / str(file.fileno())
        yield by_descriptor if by_descriptor.exists() else path


def _fingerprint(source: Source) -> object:
    """The parts of a source whose change enqueues its releases."""
    artifact = source.status.artifact
    return chart_source.why_unusable(source) or (artifact and (artifact.revision, artifact.digest))
