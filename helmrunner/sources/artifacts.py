"""From a source to its `status.artifact`, and from that to a file."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from helmrunner.api.resources import Key
from helmrunner.api.sources import Artifact, GitRepository, HelmChart, HelmRepository, Source
from helmrunner.kube.client import KubeClient
from helmrunner.release import conditions
from helmrunner.sources import archive, cache, errors, external, scratch
from helmrunner.sources.git.repositories import GitRepositories
from helmrunner.sources.helm_repository import HelmRepositories
from helmrunner.sources.http import Http
from helmrunner.sources.lookup import ClusterLookup, Lookup, require
from helmrunner.sources.provider import Provider, Pulled

_OWN_URL = "helmrunner://artifacts/"
"""Nothing serves these. Whoever may read the source fetches the same revision from its origin."""


class Artifacts:
    """Works in any process, with or without a cluster. Close it, or use `async with`."""

    def __init__(
        self,
        lookup: Lookup,
        cache_dir: Path,
        *,
        max_cache_bytes: int = cache.DEFAULT_MAX_BYTES,
        external_retries: int = external.DEFAULT_RETRIES,
        external_timeout: float = external.DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        files = cache.Cache(cache_dir / "artifacts", max_bytes=max_cache_bytes)
        self._lookup = lookup
        self._http = Http()
        self._repositories = HelmRepositories(lookup, files, self._http)
        self._external = external.ExternalArtifacts(
            files, self._http, retries=external_retries, timeout=external_timeout
        )
        self._git = GitRepositories(lookup, files, self.extracted)
        self._providers: dict[str, Provider[Any]] = {}
        self._providers[GitRepository.resource.kind] = self._git

    @classmethod
    def for_cluster(cls, kube: KubeClient, cache_dir: Path) -> Self:
        return cls(ClusterLookup(kube), cache_dir)

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()
        await self._repositories.close()
        await self._external.close()
        await self._http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def fetch(self, source: Source) -> Artifact:
        """What the source's spec selects now, cached and described for `status.artifact`."""
        match source:
            case HelmRepository():
                file = await self._repositories.fetch_index(source)
                name = f"index-{file.digest.partition(':')[2]}.yaml"
                return _describe(source, name, file.digest, file)
            case HelmChart():
                return await self.fetch_chart(source, await self.source_of(source))
        return describe(source, await self.pull(source))

    async def pull(self, source: Source) -> Pulled:
        """`fetch` for a GitRepository, an OCIRepository or a Bucket, with all that it found."""
        return await self._provider(source).fetch(source)

    async def at_revision(self, source: GitRepository, revision: str) -> GitRepository:
        """A copy whose artifact is another branch, tag or commit, verified as the spec asks."""
        ref = await self._git.ref_for(source, revision)
        moved = source.replace(spec=source.spec.replace(ref=ref))
        pulled = await self.pull(moved)
        status = moved.status.replace(artifact=describe(moved, pulled), **pulled.observed)
        return moved.replace(status=status)

    async def fetch_chart(self, chart: HelmChart, repository: HelmRepository) -> Artifact:
        """From the index that the repository's status names, if it names one."""
        if chart.spec.verify:
            raise errors.unsupported("spec.verify, and releases no chart unverified")
        if chart.spec.values_files:
            raise errors.unsupported("spec.valuesFiles")
        pulled = await self._repositories.pull(repository, chart.spec.chart, chart.spec.version)
        name = f"{chart.spec.chart}-{pulled.version}.tgz"
        return _describe(chart, name, pulled.version, pulled.file)

    async def source_of(self, chart: HelmChart) -> HelmRepository:
        reference = chart.spec.source_ref
        if reference.kind != HelmRepository.resource.kind:
            raise errors.unsupported(f"charts from a {reference.kind}")
        key = Key(chart.metadata.namespace, reference.name)
        return await require(self._lookup, HelmRepository, key)

    @contextlib.asynccontextmanager
    async def open(self, source: Source) -> AsyncIterator[Path]:
        """The file that matches `status.artifact.digest`, kept from eviction. Do not change it."""
        artifact = source.status.artifact
        if artifact is None:
            message = f"{source.kind} '{source.key}' has no artifact"
            raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
        if not is_own(artifact):
            opening = self._external.open(source.metadata.namespace, artifact)
        elif isinstance(source, HelmChart):
            opening = self._repositories.open_chart(
                await self.source_of(source), source.spec.chart, artifact.revision, artifact.digest
            )
        elif isinstance(source, HelmRepository):
            opening = self._repositories.open_index(source, artifact.digest)
        else:
            opening = self._provider(source).open(source, artifact)
        async with opening as path:
            yield path

    @contextlib.asynccontextmanager
    async def extracted(self, source: Source) -> AsyncIterator[Path]:
        """A private copy of the artifact's files, without links, removed afterwards."""
        async with scratch.folder() as directory:
            async with self.open(source) as path:
                await scratch.finish(archive.extract, path, directory)
            yield directory

    def _provider(self, source: Source) -> Provider[Any]:
        if source.kind not in self._providers:
            raise errors.unsupported(f"{source.kind} sources")
        return self._providers[source.kind]


def is_own(artifact: Artifact) -> bool:
    return artifact.url.startswith(_OWN_URL)


def describe(source: Source, pulled: Pulled) -> Artifact:
    name = re.split("[:/]", pulled.revision)[-1] + ".tar.gz"
    return _describe(source, name, pulled.revision, pulled.file, dict(pulled.metadata))


def _describe(
    source: Source,
    name: str,
    revision: str,
    file: cache.Stored,
    metadata: dict[str, str] | None = None,
) -> Artifact:
    path = f"{source.kind.lower()}/{source.key}/{name}"
    new = Artifact(
        path=path,
        url=_OWN_URL + quote(path),
        revision=revision,
        digest=file.digest,
        size=file.size,
        last_update_time=conditions.timestamp(),
        metadata=metadata or {},
    )
    old = source.status.artifact
    return old if old and old == new.replace(last_update_time=old.last_update_time) else new
