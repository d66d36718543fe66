"""Merges local files into a copy of a release's source, and builds its chart or folder."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import Bucket, GitRepository, HelmChart, HelmRepository, Source
from helmrunner.errors import InputError
from helmrunner.helm.chart import Chart, ChartError, metadata_of, unpack
from helmrunner.preview.merge_files import Edits, LocalFiles, copy, merge, normalize
from helmrunner.preview.render import ChartChoice, PreviewError
from helmrunner.release import annotations
from helmrunner.release.chart.source import artifact_of, released_version, tracks_digests
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive
from helmrunner.sources.files.temp_dirs import run_in_thread
from helmrunner.sources.lookup import Lookup

SAME_VERSION = "the chart's version is still {}; its changes wait for a new one"


@dataclass(frozen=True)
class MergeResult:
    choice: ChartChoice
    applies: bool = False
    """Whether the files belong to this source, even if they change nothing."""
    warnings: tuple[str, ...] = ()


def path_of(release: HelmRelease) -> str | None:
    """The path of the chart or the folder in the release's source, if the spec has one."""
    path, chart = annotations.folder(release), release.spec.chart
    if path is None and chart and chart.spec.source_ref.kind != HelmRepository.resource.kind:
        path = chart.spec.chart
    return None if path is None else normalize(path)


@dataclass
class SourceMerger:
    """Merges the local files into each release's source. Releases share copies in `folder`."""

    artifacts: Artifacts
    lookup: Lookup
    overlay: LocalFiles
    folder: Path
    revision: str = ""
    source: str = ""
    """The name of the source that the files belong to. Without one, their paths decide."""
    gates: FeatureGates = field(default_factory=FeatureGates)

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.sources: set[Key] = set()
        """The sources of the releases that were merged so far."""
        self._places = (self.folder / str(number) for number in itertools.count())
        self._originals: dict[tuple[str, str, str], Path] = {}
        self._copies: dict[tuple[Path, str], tuple[Path, Edits]] = {}
        self._lock = asyncio.Lock()

    async def of(self, release: HelmRelease, work: Path, *, named: bool) -> MergeResult:
        """Merges for one release. `work` is an empty folder that must outlast the result.

        `named` says that the user gave the files for this very release. Raises PreviewError.
        """
        plain = MergeResult(ChartChoice(revision=self.revision))
        if not (self.overlay.names or self.overlay.whole):
            return plain
        try:
            referred = await revisions.source_of(self.lookup, release)
            chart = referred if isinstance(referred, HelmChart) else None
            origin = await self.artifacts.source_of(chart) if chart else referred
            self.sources.add(origin.key)
            if self.source and not self._is_named(origin.key):
                return plain
            named = named or bool(self.source)
            path = annotations.folder(release)
            if chart and not isinstance(origin, HelmRepository):
                path = chart.spec.chart
            if path is not None:
                found = await self._of_tree(origin, chart, normalize(path), work, named=named)
            else:
                track = tracks_digests(release, self.gates)
                found = await self._of_package(referred, origin, work, track) if named else None
        except (SourceError, ChartError, RevisionMismatch) as error:
            raise PreviewError(str(error)) from None
        except OSError as error:
            raise PreviewError(f"cannot lay the files over its source: {error.strerror}") from None
        if found and found.choice == ChartChoice():
            return replace(found, choice=plain.choice)
        return found or plain

    def check_source(self) -> None:
        """Refuses a misspelt `source`, which would look like no change. Call it at the end."""
        if self.source and self.sources and not any(map(self._is_named, self.sources)):
            names = ", ".join(sorted(map(str, self.sources)))
            raise InputError(f"--source {self.source} is none of the releases' sources: {names}")

    def _is_named(self, source: Key) -> bool:
        return self.source in (source.name, str(source))

    async def _of_tree(
        self, origin: Source, chart: HelmChart | None, path: str, work: Path, *, named: bool
    ) -> MergeResult | None:
        archive.relative_path(path)
        overlay, below = self.overlay, "."
        origin = await revisions.at(self.artifacts, origin, self.revision)
        original = await self._original(origin)
        if not (overlay.reaches(path) or overlay.shares_a_file_with(original, at_the_top=False)):
            if not named:
                return None
            if chart and overlay.looks_like_a_chart():
                below = path
            elif overlay.names and not (
                self.source or path == "." or overlay.shares_a_file_with(original, at_the_top=True)
            ):
                return None
        elif not named and _is_pinned(origin):
            warning = f"{_name(origin)} follows no branch, so the files are not laid over it"
            return MergeResult(ChartChoice(), warnings=(f"{warning} without --source",))
        for used in (path, *map(normalize, chart.spec.values_files if chart else ())):
            if below == "." and overlay.overlooks(used):
                raise PreviewError(f"'{used}' is hidden, so it was not sent; add -f {used}")
        tree, edits = await self._copy(origin, original, below)
        if not edits:
            return MergeResult(ChartChoice(), applies=True)
        if chart is None:
            return MergeResult(ChartChoice(chart=tree / path, root=tree), applies=True)
        artifact = artifact_of(origin)
        assert isinstance(origin, Bucket | GitRepository)
        recipe = Recipe.new(chart, origin, artifact.revision, artifact.digest)
        by_version = chart.spec.reconcile_strategy == "ChartVersion"
        return await self._built(origin, original, tree, recipe, work, by_version)

    async def _of_package(
        self, referred: Source, origin: Source, work: Path, track: bool
    ) -> MergeResult | None:
        """Merges into a packaged chart, wherever its folder is among the local files."""
        recipe = Recipe.plain(".")
        if isinstance(referred, HelmChart) and isinstance(origin, HelmRepository):
            recipe = Recipe.new(referred, origin, "", "")
            referred = referred.replace(spec=referred.spec.replace(values_files=[], suspend=False))
        referred = await revisions.at(self.artifacts, referred, self.revision)
        original, tree = work / "original", work / "tree"
        async with self.artifacts.open(referred) as path:
            packaged = await run_in_thread(Chart.read, path)
            await run_in_thread(_unpack, path, original)
        below = await run_in_thread(_chart_folder, self.overlay, packaged.name)
        if below is None:
            return None
        released = released_version(referred, packaged.version, track_digest=track)
        by_version = released == packaged.version
        metadata = recipe.build_metadata if by_version else released.split("+")[1]
        recipe = recipe.model_copy(update={"chart": ".", "build_metadata": metadata})
        await run_in_thread(copy, original, tree / below)
        # Packaging adds these, so their absence from a checkout is no deletion.
        spared = [normalize(f"{below}/{name}") for name in ("charts", "Chart.lock")]
        overlay = replace(self.overlay, spared=(*self.overlay.spared, *spared))
        await run_in_thread(merge, overlay, tree)
        self.notes.append(f"Laid over chart {packaged.name} {packaged.version} of {_name(origin)}")
        return await self._built(origin, original, tree / below, recipe, work, by_version)

    async def _built(
        self, origin: Source, old: Path, tree: Path, recipe: Recipe, work: Path, by_version: bool
    ) -> MergeResult:
        """Builds both trees. `by_version` says that only a new chart version is released."""
        before, after, namespace = work / "before.tgz", work / "after.tgz", origin.key.namespace
        await self.artifacts.build(tree, recipe, after, namespace)
        choice = ChartChoice(chart=tree / normalize(recipe.chart), root=tree, packaged=after)
        merged = MergeResult(choice, applies=True)
        try:
            await self.artifacts.build(old, recipe, before, namespace)
        except SourceError:  # The files bring a new chart, or fix this one.
            return merged
        if await run_in_thread(lambda: _content(before) == _content(after)):
            return MergeResult(ChartChoice(), applies=True)
        was, new = [await run_in_thread(Chart.read, path) for path in (before, after)]
        if by_version and (was.name, was.version) == (new.name, new.version):
            return replace(merged, warnings=(SAME_VERSION.format(new.version),))
        return merged

    async def _original(self, source: Source) -> Path:
        key = (source.kind, str(source.key), artifact_of(source).digest)
        async with self._lock:
            if key not in self._originals:
                place = next(self._places)
                async with self.artifacts.open(source) as path:
                    await run_in_thread(archive.extract, path, place)
                self._originals[key] = place
        return self._originals[key]

    async def _copy(self, source: Source, original: Path, below: str) -> tuple[Path, Edits]:
        async with self._lock:
            if (original, below) not in self._copies:
                tree = next(self._places)
                await run_in_thread(copy, original, tree)
                edits = await run_in_thread(merge, self.overlay, tree, below=below, source=source)
                self._copies[original, below] = tree, edits
                if edits:
                    revision = artifact_of(source).revision
                    self.notes.append(f"Laid over {_name(source)} at {revision}: {edits}")
        return self._copies[original, below]


def _unpack(chart: Path, folder: Path) -> None:
    for name, content in unpack(chart.read_bytes()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _content(chart: Path) -> dict[str, object]:
    """The chart's files, with Chart.yaml parsed, since packaging reformats it."""
    files = unpack(chart.read_bytes())
    return {**files, "Chart.yaml": metadata_of(files)}


def _chart_folder(overlay: LocalFiles, name: str) -> str | None:
    for path in sorted(map(Path, overlay.names), key=lambda path: (len(path.parts), path)):
        if path.name == "Chart.yaml":
            with contextlib.suppress(ChartError):
                if metadata_of({path.name: (overlay.root / path).read_bytes()})["name"] == name:
                    return path.parent.as_posix()
    folders = {up for path in overlay.names for up in Path(path).parents if up.name == name}
    if folders:
        return min(folders, key=lambda path: (len(path.parts), path)).as_posix()
    return "." if overlay.looks_like_a_chart() else None


def _is_pinned(source: Source) -> bool:
    ref = source.spec.ref if isinstance(source, GitRepository) else None
    return bool(ref and (ref.tag or ref.semver or ref.commit or ref.name.startswith("refs/tags/")))


def _name(source: Source) -> str:
    return f"{source.kind} '{source.key}'"
