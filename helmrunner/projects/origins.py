"""Where a release's chart really comes from, and whether its projects accept that.

A tenant writes the spec of a source, and can change it after the fetch. So an artifact is traced
to each origin that went into it, and signatures are checked here with the projects' own keys.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.project import SigningKey
from helmrunner.api.resources import Key
from helmrunner.api.sources import (
    SOURCE_KINDS,
    Artifact,
    ExternalArtifact,
    GitRepository,
    HelmChart,
    HelmRepository,
    OCIRepository,
    Source,
)
from helmrunner.concurrency.lru import LRU
from helmrunner.helm import chart as packaged
from helmrunner.projects import signatures
from helmrunner.projects.reader import ProjectReader
from helmrunner.release import conditions
from helmrunner.release.chart.source import artifact_of, reference_of
from helmrunner.release.projects import ProjectSet, Violation, sources
from helmrunner.release.projects.sources import Addressed, ChartOrigin
from helmrunner.sources import errors
from helmrunner.sources.artifacts import Artifacts, is_own
from helmrunner.sources.chart_build import folder as chart_folder
from helmrunner.sources.chart_build.dependencies import Dependency, add_local, from_repositories
from helmrunner.sources.chart_build.recipe import Recipe
from helmrunner.sources.git import includes
from helmrunner.sources.lookup import Lookup, require

_CACHE_SIZE = 4096
_KEYS = "spec.signingKeys"


@dataclass(frozen=True)
class _Input:
    source: Addressed
    artifact: Artifact
    """The artifact that was taken from the source. Its revision is empty if unknown."""
    chart: str = ""


async def declared(lookup: Lookup, release: HelmRelease) -> list[ChartOrigin]:
    """The origins that the specs name. A source that does not exist is left out."""
    if release.spec.chart_ref:
        (kind, key), chart = reference_of(release), ""
    elif release.spec.chart:
        reference, chart = release.spec.chart.spec.source_ref, release.spec.chart.spec.chart
        kind, key = reference.kind, Key(release.helm_chart_key.namespace, reference.name)
    else:
        return []
    waiting, seen, found = [(kind, key)], set(), []
    while waiting:
        if (next_ := waiting.pop(0)) in seen:
            continue
        seen.add(next_)
        source: Source | None = await lookup.source(SOURCE_KINDS[next_[0]], next_[1])
        if isinstance(source, HelmChart):
            own, chart = source.spec.source_ref, source.spec.chart
            waiting.append((own.kind, Key(source.metadata.namespace, own.name)))
        elif source and (source.status.artifact or not isinstance(source, ExternalArtifact)):
            found.append(ChartOrigin.of(source, chart))
        if isinstance(source, GitRepository):
            waiting += [(source.kind, each) for each in includes.keys(source)]
    return found


async def why_refused(projects: ProjectReader, lookup: Lookup, release: HelmRelease) -> str:
    """Says so if a project forbids a declared origin. Raises ProjectsUnreadable and SourceError."""
    applicable = await projects.of(release.key.namespace)
    refused = applicable and sources.violations(applicable, await declared(lookup, release))
    return "the release's project does not permit its source" if refused else ""


def fetched_for(folder: Path, root: Path | None) -> list[ChartOrigin]:
    """The dependencies that packaging a chart's folder would download. This blocks."""
    folder = folder.resolve()
    top = root.resolve() if root else Path(folder.anchor)
    files = chart_folder.read(top, folder)
    return _origins(add_local(files, top, str(folder.relative_to(top))))


def _origins(listed: list[Dependency]) -> list[ChartOrigin]:
    return [ChartOrigin.of_chart(f"dependency '{d.name}'", d.repository, d.name) for d in listed]


def of_dependencies(project_set: ProjectSet, origins: Sequence[ChartOrigin]) -> list[Violation]:
    why = "it is fetched when the chart is built, so no signature covers it; commit it to charts/"
    return sources.violations(project_set, origins) + [
        Violation(project.metadata.name, _KEYS, subject, why)
        for project in project_set.projects
        if project.spec.signing_keys
        for subject in dict.fromkeys(origin.subject for origin in origins)
    ]


class SourceOrigins:
    def __init__(self, artifacts: Artifacts, lookup: Lookup) -> None:
        self._artifacts = artifacts
        self._lookup = lookup
        self._dependencies: LRU[list[ChartOrigin]] = LRU(_CACHE_SIZE)
        self._signed: LRU[bool] = LRU(_CACHE_SIZE)

    async def violations(
        self, project_set: ProjectSet, source: Source, *, confirm: bool = False
    ) -> list[Violation]:
        """The violations of the source's artifact. Raises SourceError if it cannot be traced.

        With `confirm`, each origin must also serve the revision that the artifact claims.
        """
        inputs = await self._inputs(source)
        origins = [ChartOrigin.of(item.source, item.chart) for item in inputs]
        found = sources.violations(project_set, origins)
        if found := found + of_dependencies(project_set, await self._fetched_dependencies(source)):
            return found
        for item in inputs if confirm else ():
            await self._confirm(item)
        for project in project_set.projects:
            for item, origin in zip(inputs, origins, strict=True):
                keys = project.spec.signing_keys
                if keys and (why := await self._why_untrusted(item, keys)):
                    found.append(Violation(project.metadata.name, _KEYS, origin.subject, why))
        if confirm and isinstance(source, HelmChart):
            _check_current(source, artifact_of(source))
        return found

    async def _inputs(self, source: Source) -> list[_Input]:
        artifact = artifact_of(source)
        if not isinstance(source, HelmChart):
            return await self._with_included(_Input(source, artifact), ())
        origin = await self._artifacts.source_of(source)
        chart = source.status.observed_chart_name or source.spec.chart
        if recipe := Recipe.of(artifact):
            revision, digest, metadata = recipe.revision, recipe.digest, recipe.source_metadata
            artifact = artifact.replace(revision=revision, digest=digest, metadata=metadata)
        elif not isinstance(origin, HelmRepository):
            # Flux builds again for each commit only if the commit is part of the version.
            revision = source.status.observed_source_artifact_revision
            exact = f"+{revision.rpartition(':')[2][:12]}" in artifact.revision
            artifact = artifact.replace(revision=revision if revision and exact else "")
        return await self._with_included(_Input(origin, artifact, chart), ())

    async def _with_included(self, item: _Input, above: tuple[Key, ...]) -> list[_Input]:
        source, inputs = item.source, [item]
        if not isinstance(source, GitRepository) or source.key in above:
            return inputs
        status = source.status
        included = zip(status.observed_include, status.included_artifacts, strict=False)
        for include, artifact in included:
            key = Key(source.metadata.namespace, include.repository.name)
            other = await require(self._lookup, GitRepository, key)
            inputs += await self._with_included(_Input(other, artifact), (*above, source.key))
        return inputs

    async def _fetched_dependencies(self, source: Source) -> list[ChartOrigin]:
        if not isinstance(source, HelmChart):
            return []
        artifact = artifact_of(source)
        recipe, built = Recipe.of(artifact), source.spec.source_ref.kind != "HelmRepository"
        if not (recipe.dependencies if recipe else built):
            return []
        if (known := self._dependencies.get(artifact.digest)) is None:
            async with self._artifacts.open(source) as path:
                try:
                    files = await asyncio.to_thread(lambda: packaged.unpack(path.read_bytes()))
                    # All count, since a package does not show which ones were downloaded.
                    known = _origins(await asyncio.to_thread(from_repositories, files))
                except packaged.ChartError as error:
                    raise errors.SourceError(errors.FAILED, str(error)) from error
            self._dependencies.put(artifact.digest, known)
        return known

    async def _confirm(self, item: _Input) -> None:
        """Proves the origin by opening the artifact under the current spec: the cache is by URL."""
        source, artifact = item.source, item.artifact
        if isinstance(source, ExternalArtifact):
            return None
        if not is_own(artifact):
            return _check_current(source, artifact)
        if isinstance(source, GitRepository) and source.status.observed_include:
            # The status lists the included repositories only for the current artifact.
            current = source.status.artifact
            if current is None or current.digest != artifact.digest:
                message = f"GitRepository '{source.key}' has moved on from {artifact.revision}"
                raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
        try:
            async with self._artifacts.open_at(source, artifact, item.chart):
                return None
        except errors.SourceError as error:
            what = f"{source.kind} '{source.key}' does not give '{artifact.revision}'"
            raise error.within(f"{what}, which the chart was made from") from error

    async def _why_untrusted(self, item: _Input, keys: Sequence[SigningKey]) -> str:
        source, revision = item.source, item.artifact.revision
        check = (revision, item.artifact.digest, tuple(key.public_key for key in keys))
        if self._signed.get(check):
            return ""
        if isinstance(source, GitRepository):
            if not revision:
                return "Flux tells a chart's commit only with reconcileStrategy: Revision"
            objects = await self._artifacts.git.signed_objects(source, revision)
            why = await asyncio.to_thread(signatures.why_untrusted_in_git, objects, keys)
        elif isinstance(source, OCIRepository):
            remote, digest = await self._artifacts.oci.connect(source), revision.rpartition("@")[2]
            why = await signatures.why_untrusted_in_registry(remote, digest, keys)
        elif isinstance(source, HelmRepository) and source.spec.type == "oci":
            repositories, digest = self._artifacts.repositories, item.artifact.digest
            remote, digest = await repositories.manifest_of(source, item.chart, revision, digest)
            why = await signatures.why_untrusted_in_registry(remote, digest, keys)
        else:
            return "only what comes from Git or from an OCI registry can be verified"
        self._signed.put(check, not why)
        return why and f"the revision '{revision}' {why}"


def _check_current(source: Source, artifact: Artifact) -> None:
    """Requires a source of Flux's to be Ready, since it keeps its artifact if the spec changes."""
    if is_own(artifact) or (isinstance(source, HelmRepository) and source.spec.type == "oci"):
        return
    ready = conditions.find(source.status.conditions, conditions.READY)
    current = ready and ready.observed_generation == source.metadata.generation
    if not (ready and current and ready.status == "True"):
        message = f"{source.kind} '{source.key}' is not ready, so its artifact's origin is unknown"
        raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
