"""A release's chart or folder, as it is with local files laid over its source."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import Bucket, GitRepository, HelmChart, HelmRepository, Source
from helmrunner.files.errors import InputError
from helmrunner.helm.chart import Chart, ChartError, metadata_of, unpack
from helmrunner.preview import merge_files
from helmrunner.preview.merge_files import Edits, LocalFiles
from helmrunner.preview.render import ChartChoice, PreviewError
from helmrunner.release import annotations
from helmrunner.release.chart import source as chart_source_module
from helmrunner.release.chart.version import RevisionMismatch
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive, temp_dirs
from helmrunner.sources.lookup import Lookup


@dataclass(frozen=True)
class MergeResult:
    choice: ChartChoice
    applies: bool = False
    """Whether the files are taken to be this source's, even if they change nothing."""
    warnings: tuple[str, ...] = ()


def path_of(release: HelmRelease) -> str | None:
    """Where in its source's files the spec says that the chart or the folder is."""
    path, chart = annotations.folder(release), release.spec.chart
    if path is None and chart and chart.spec.source_ref.kind != HelmRepository.resource.kind:
        path = chart.spec.chart
    return None if path is None else merge_files.normalize(path)


@dataclass
class SourceMerger:
    """Releases share the copies, which stay in `folder`."""

    artifacts: Artifacts
    lookup: Lookup
    overlay: LocalFiles
    folder: Path
    revision: str = ""
    source: str = ""
    """The name of the source that the files are of. Without one, their paths must show it."""
    gates: FeatureGates = field(default_factory=FeatureGates)

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.sources: set[Key] = set()
        """Those of the releases that it was asked about."""
        self._places = (self.folder / str(number) for number in itertools.count())
        self._originals: dict[tuple[str, str, str], Path] = {}
        self._copies: dict[tuple[Path, str], tuple[Path, Edits]] = {}
        self._lock = asyncio.Lock()

    async def of(self, release: HelmRelease, work: Path, *, named: bool) -> MergeResult:
        """`work` is an empty folder, which must last while the result is used.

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
                found = await self._of_tree(
                    origin, chart, merge_files.normalize(path), work, named=named
                )
            else:
                track = chart_source_module.tracks_digests(release, self.gates)
                found = await self._of_package(referred, origin, work, track) if named else None
        except (SourceError, ChartError, RevisionMismatch) as error:
            raise PreviewError(str(error)) from None
        except OSError as error:
            raise PreviewError(f"cannot lay the files over its source: {error.strerror}") from None
        if found and found.choice == ChartChoice():
            return replace(found, choice=plain.choice)
        return found or plain

    def check_source(self) -> None:
        """After the last release. A misspelt name must not pass for a lack of changes."""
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
            remark = f"{_name(origin)} follows no branch, so the files are not laid over it"
            return MergeResult(ChartChoice(), warnings=(f"{remark} without --source",))
        for used in (path, *map(merge_files.normalize, chart.spec.values_files if chart else ())):
            if below == "." and overlay.overlooks(used):
                raise PreviewError(f"'{used}' is hidden, so it was not sent; add -f {used}")
        tree, edits = await self._copy(origin, original, below)
        if not edits:
            return MergeResult(ChartChoice(), applies=True)
        if chart is None:
            return MergeResult(ChartChoice(chart=tree / path, root=tree), applies=True)
        artifact = chart_source_module.artifact_of(origin)
        assert isinstance(origin, Bucket | GitRepository)
        recipe = Recipe.new(chart, origin, artifact.revision, artifact.digest)
        by_version = chart.spec.reconcile_strategy == "ChartVersion"
        return await self._built(origin, original, tree, recipe, work, by_version=by_version)

    async def _of_package(
        self, referred: Source, origin: Source, work: Path, track: bool
    ) -> MergeResult | None:
        """The chart's files are looked for among the user's, wherever they are."""
        recipe = Recipe.plain(".")
        if isinstance(referred, HelmChart) and isinstance(origin, HelmRepository):
            recipe = Recipe.new(referred, origin, "", "")
            referred = referred.replace(spec=referred.spec.replace(values_files=[], suspend=False))
        referred = await revisions.at(self.artifacts, referred, self.revision)
        original, tree = work / "original", work / "tree"
        async with self.artifacts.open(referred) as path:
            packaged = await temp_dirs.run_in_thread(Chart.read, path)
            await temp_dirs.run_in_thread(_unpack, path, original)
        below = await temp_dirs.run_in_thread(_chart_folder, self.overlay, packaged.name)
        if below is None:
            return None
        released = chart_source_module.released_version(
            referred, packaged.version, track_digest=track
        )
        metadata = recipe.build_metadata if released == packaged.version else released.split("+")[1]
        recipe = recipe.model_copy(update={"chart": ".", "build_metadata": metadata})
        await temp_dirs.run_in_thread(merge_files.copy, original, tree / below)
        # Packaging adds these, so no checkout need have them.
        spared = [merge_files.normalize(f"{below}/{name}") for name in ("charts", "Chart.lock")]
        overlay = replace(self.overlay, spared=(*self.overlay.spared, *spared))
        await temp_dirs.run_in_thread(merge_files.merge, overlay, tree)
        self.notes.append(f"Laid over chart {packaged.name} {packaged.version} of {_name(origin)}")
        by_version = released == packaged.version
        return await self._built(
            origin, original, tree / below, recipe, work, by_version=by_version
        )

    async def _built(
        self,
        origin: Source,
        original: Path,
        tree: Path,
        recipe: Recipe,
        work: Path,
        *,
        by_version: bool,
    ) -> MergeResult:
        before, after, namespace = work / "before.tgz", work / "after.tgz", origin.key.namespace
        await self.artifacts.build(tree, recipe, after, namespace)
        overlaid = MergeResult(
            ChartChoice(
                chart=tree / merge_files.normalize(recipe.chart), root=tree, packaged=after
            ),
            applies=True,
        )
        try:
            await self.artifacts.build(original, recipe, before, namespace)
        except SourceError:  # The files bring a new chart, or mend this one.
            return overlaid
        if await temp_dirs.run_in_thread(lambda: _content(before) == _content(after)):
            return MergeResult(ChartChoice(), applies=True)
        old, new = [await temp_dirs.run_in_thread(Chart.read, path) for path in (before, after)]
        if by_version and (old.name, old.version) == (new.name, new.version):
            remark = f"the chart's version is still {new.version}"
            return replace(overlaid, warnings=(f"{remark}; its changes wait for a new one",))
        return overlaid

    async def _original(self, source: Source) -> Path:
        key = (source.kind, str(source.key), chart_source_module.artifact_of(source).digest)
        async with self._lock:
            if key not in self._originals:
                place = next(self._places)
                async with self.artifacts.open(source) as path:
                    await temp_dirs.run_in_thread(archive.extract, path, place)
                self._originals[key] = place
        return self._originals[key]

    async def _copy(self, source: Source, original: Path, below: str) -> tuple[Path, Edits]:
        async with self._lock:
            if (original, below) not in self._copies:
                tree = next(self._places)
                await temp_dirs.run_in_thread(merge_files.copy, original, tree)
                edits = await temp_dirs.run_in_thread(
                    merge_files.merge, self.overlay, tree, below=below, source=source
                )
                self._copies[original, below] = tree, edits
                if edits:
                    revision = chart_source_module.artifact_of(source).revision
                    self.notes.append(f"Laid over {_name(source)} at {revision}: {edits}")
        return self._copies[original, below]


def _unpack(chart: Path, folder: Path) -> None:
    for name, content in unpack(chart.read_bytes()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _content(chart: Path) -> dict[str, object]:
    """Packaging writes Chart.yaml anew, so its spelling does not count."""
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
