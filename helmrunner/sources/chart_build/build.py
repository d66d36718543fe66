"""Builds a HelmChart's chart from a folder of a source, or with other default values."""

import asyncio
import functools
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from helmrunner.api.sources import Artifact, Bucket, GitRepository, HelmChart, HelmRepository
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.helm.chart import Files, unpack
from helmrunner.release import conditions
from helmrunner.sources import cache, errors
from helmrunner.sources.cache import Cache, OpenedFile, Scope
from helmrunner.sources.chart_build import dependencies, folder, packaging
from helmrunner.sources.chart_build.recipe import ChartSource, Recipe, spec_digest
from helmrunner.sources.files import archive, temp_dirs
from helmrunner.sources.helm_repository.repositories import HelmRepositories
from helmrunner.sources.provider import Pulled


@dataclass(frozen=True)
class _Draft:
    name: str
    version: str
    files: Files
    values_files: list[str]
    remote: list[dependencies.Dependency] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)


@dataclass(eq=False)
class ChartBuilder:
    files: Cache
    repositories: HelmRepositories
    open_tree: Callable[[Bucket | GitRepository, Recipe], OpenedFile]
    remote: dependencies.RemoteDependencies

    def __post_init__(self) -> None:
        self._unpacking = asyncio.Semaphore(2)
        self._restores: SingleFlight[None] = SingleFlight()

    async def close(self) -> None:
        await self._restores.cancel()

    async def from_tree(
        self, chart: HelmChart, source: Bucket | GitRepository, tree: Artifact
    ) -> Pulled:
        recipe = Recipe.new(chart, source, tree.revision, tree.digest)
        recipe = recipe.model_copy(update={"source_metadata": tree.metadata})
        draft = await self._draft(source, recipe)
        return await self._keep(chart, source, draft) or await self._finish(source, recipe, draft)

    async def with_values_files(
        self, chart: HelmChart, repository: HelmRepository, version: str, digest: str
    ) -> Pulled:
        recipe = Recipe.new(chart, repository, version, digest)
        return await self._finish(repository, recipe, await self._draft(repository, recipe))

    def open(self, source: ChartSource, recipe: Recipe, digest: str) -> OpenedFile:
        async def build() -> None:
            pulled = await self._finish(source, recipe, await self._draft(source, recipe))
            if pulled.file.digest != digest:
                message = f"building '{recipe.chart}' again did not give the chart {digest}"
                raise errors.SourceError(packaging.CHART_PACKAGE_ERROR, message)

        scope = _scope(source)
        return self.files.open(scope, digest, lambda: self._restores.share((scope, digest), build))

    async def package(self, root: Path, recipe: Recipe, destination: Path, namespace: str) -> None:
        """Packages the recipe's chart below `root`, with its dependencies."""
        draft = await temp_dirs.run_in_thread(_from_root, root, recipe)
        await self.remote.add(draft.files, draft.remote, namespace)
        await temp_dirs.run_in_thread(packaging.write, draft.name, draft.files, destination)

    async def _keep(
        self, chart: HelmChart, source: Bucket | GitRepository, draft: _Draft
    ) -> Pulled | None:
        """Reuses the status's artifact while the chart's version is the same and it can be opened.

        A bucket and `spec.include` offer no earlier revision, so theirs are always rebuilt.
        """
        old, status = chart.status.artifact, chart.status
        recipe = Recipe.of(old) if old else None
        if (
            not (old and recipe and isinstance(source, GitRepository))
            or source.spec.include
            or status.observed_generation != chart.metadata.generation
            or (status.observed_chart_name, old.revision) != (draft.name, draft.version)
            or (recipe.chart, recipe.origin) != (chart.spec.chart, spec_digest(source))
        ):
            return None
        try:
            async with self.open(source, recipe, old.digest):
                observed = _observed(draft.name, status.observed_values_files)
                file = cache.Stored(old.digest, old.size)
                return Pulled(old.revision, file, old.metadata, observed=observed)
        except errors.SourceError:
            if not conditions.is_true(source.status.conditions, conditions.READY):
                raise  # The source is down, which does not mean that the commit is gone.
            return None

    async def _draft(self, source: ChartSource, recipe: Recipe) -> _Draft:
        if isinstance(source, HelmRepository):
            version, digest = recipe.revision, recipe.digest
            async with self.repositories.open_chart(source, recipe.chart, version, digest) as path:
                return await temp_dirs.run_in_thread(_from_archive, path, recipe)
        opening = self.open_tree(source, recipe)
        async with opening as path, self._unpacking, temp_dirs.folder() as root:
            return await temp_dirs.run_in_thread(_from_tree, path, root, recipe)

    async def _finish(self, source: ChartSource, recipe: Recipe, draft: _Draft) -> Pulled:
        namespace = source.metadata.namespace
        pins = await self.remote.add(draft.files, draft.remote, namespace, recipe.dependencies)
        write = functools.partial(packaging.write, draft.name, draft.files)
        file = await self.files.create(_scope(source), write)
        metadata = recipe.model_copy(update={"dependencies": pins}).as_metadata()
        observed = _observed(draft.name, draft.values_files)
        warning = _warning(source, draft.excluded)
        return Pulled(draft.version, file, metadata, observed=observed, warning=warning)


def _from_tree(artifact: Path, root: Path, recipe: Recipe) -> _Draft:
    archive.extract(artifact, root)
    draft = _from_root(root, recipe)
    chart = folder.within(root, recipe.chart)
    excluded = archive.excluded_by_default(artifact)
    return replace(draft, excluded=[each for each in excluded if chart in (root / each).parents])


def _from_root(root: Path, recipe: Recipe) -> _Draft:
    def read(name: str) -> bytes | None:
        path = folder.within(root, name)
        return folder.read_file(path) if path.exists() else None

    with packaging.failing_as(errors.INVALID_CHART_REFERENCE, f"invalid chart '{recipe.chart}'"):
        path = folder.within(root, recipe.chart)
        draft = _apply(folder.read(root, path), recipe, read)
    if path.is_file():
        return draft
    return replace(draft, remote=dependencies.add_local(draft.files, root, recipe.chart))


def _from_archive(path: Path, recipe: Recipe) -> _Draft:
    with packaging.failing_as(errors.INVALID_CHART_REFERENCE, f"invalid chart '{recipe.chart}'"):
        files = unpack(path.read_bytes())
        return _apply(files, recipe, lambda name: files.get(posixpath.normpath(name)))


def _apply(files: Files, recipe: Recipe, read: Callable[[str], bytes | None]) -> _Draft:
    name, version = packaging.identity(files, build_metadata=recipe.build_metadata)
    paths = recipe.values_files
    used = packaging.replace_values(files, paths, read, optional=recipe.ignore_missing)
    packaging.set_version(files, version)
    return _Draft(name, version, files, used)


def _observed(name: str, values_files: list[str]) -> dict[str, object]:
    return {"observed_chart_name": name, "observed_values_files": values_files}


def _warning(source: ChartSource, excluded: list[str]) -> str:
    if not excluded:
        return ""
    more = f" and {len(excluded) - 5} more" if len(excluded) > 5 else ""
    return (
        f"the default exclusions left {', '.join(excluded[:5])}{more} out of the chart; "
        f"to keep them, set spec.ignore on {source.kind} '{source.key}'"
    )


def _scope(source: ChartSource) -> Scope:
    """A built chart belongs to the source object that it was built from."""
    return Scope.of("built", source.kind, source.key, source.metadata.uid)
