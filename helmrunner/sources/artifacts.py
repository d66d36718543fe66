"""Fetches a source's `status.artifact`, and opens the file that it describes."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import quote

from helmrunner.api.resources import Key, Object
from helmrunner.api.sources import (
    SOURCE_KINDS,
    Artifact,
    Bucket,
    GitRepository,
    HelmChart,
    HelmRepository,
    Source,
)
from helmrunner.cloud.identities import Identities
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import KubeError
from helmrunner.release import conditions
from helmrunner.sources import cache, errors, external
from helmrunner.sources.bucket.buckets import Buckets
from helmrunner.sources.cache import OpenedFile
from helmrunner.sources.chart_build import dependencies
from helmrunner.sources.chart_build.build import ChartBuilder
from helmrunner.sources.chart_build.recipe import ChartSource, Recipe, spec_digest
from helmrunner.sources.files import archive, temp_dirs
from helmrunner.sources.git.repositories import GitRepositories
from helmrunner.sources.helm_repository.repositories import HelmRepositories
from helmrunner.sources.http import Http
from helmrunner.sources.logins import UserLogins
from helmrunner.sources.lookup import ClusterLookup, Lookup, StaticLookup, asks_cluster, require
from helmrunner.sources.oci.repositories import OCIRepositories
from helmrunner.sources.provider import Provider, Pulled
from helmrunner.sources.versions.tag_lists import TagLists

_OWN_URL = "helmrunner://artifacts/"
"""The prefix of our artifacts' URLs. Nothing serves them: readers fetch from the origin."""


class Artifacts:
    """The entry point for all source kinds. It needs no cluster. Close it, or use `async with`."""

    def __init__(
        self,
        lookup: Lookup,
        cache_dir: Path,
        *,
        list_repositories: dependencies.ListRepositories | None = None,
        permit_dependency: dependencies.PermitDependency | None = None,
        max_cache_bytes: int = cache.DEFAULT_MAX_BYTES,
        external_retries: int = external.DEFAULT_RETRIES,
        external_timeout: float = external.DEFAULT_TIMEOUT_SECONDS,
        fresh_indexes: bool = False,
        cloud: Identities | None = None,
        user_logins: bool | UserLogins = False,
    ) -> None:
        """Without `list_repositories`, a chart's dependencies are fetched anonymously.

        An index that no status names is fetched once, or with `fresh_indexes` checked at each use.
        Without `cloud`, a source gets no cloud identity. With `user_logins`, one that has no
        credentials gets the Docker and Helm logins of the user who runs this process.
        """
        folder = cache_dir / "artifacts"
        files = cache.Cache(folder, max_bytes=max_cache_bytes, private=bool(user_logins))
        self._lookup = lookup
        self._http = Http()
        if user_logins is True:
            user_logins = UserLogins(has_cluster=asks_cluster(lookup))
        logins = user_logins or None
        tags = self.tag_lists = TagLists()
        self.repositories = HelmRepositories(
            lookup,
            files,
            self._http,
            fresh=fresh_indexes,
            cloud=cloud,
            logins=logins,
            tag_lists=tags,
        )
        remote = dependencies.RemoteDependencies(
            self.repositories, list_repositories, permit_dependency
        )
        self._builder = ChartBuilder(files, self.repositories, self._open_tree, remote)
        self._external = external.ExternalArtifacts(
            files, self._http, retries=external_retries, timeout=external_timeout
        )
        self.git = GitRepositories(lookup, files, self.extracted, tags)
        self.oci = OCIRepositories(
            lookup, files, self._http, cloud=cloud, logins=logins, tag_lists=tags
        )
        self._providers: dict[str, Provider[Any]] = {
            "Bucket": Buckets(lookup, files, self._http, cloud),
            "GitRepository": self.git,
            "OCIRepository": self.oci,
        }

    @classmethod
    def for_cluster(
        cls,
        kube: KubeClient,
        cache_dir: Path,
        *,
        fresh_indexes: bool = False,
        cloud: Identities | None = None,
    ) -> Self:
        async def repositories(namespace: str) -> list[HelmRepository]:
            action = f"cannot list the HelmRepositories in '{namespace}'"
            with errors.wrap(KubeError, errors.SOURCE_UNAVAILABLE, action):
                found = await kube.list(HelmRepository.resource, namespace)
            return [HelmRepository.parse(each) for each in found]

        return cls(
            ClusterLookup(kube),
            cache_dir,
            list_repositories=repositories,
            fresh_indexes=fresh_indexes,
            cloud=cloud,
        )

    @classmethod
    def for_objects(
        cls,
        objects: Iterable[Object],
        cache_dir: Path,
        *,
        cloud: Identities | None = None,
        user_logins: bool | UserLogins = False,
    ) -> Self:
        """For sources and Secrets that were read from files, without a cluster."""
        given = list(objects)

        async def repositories(namespace: str) -> list[HelmRepository]:
            found = (each for each in given if each["kind"] == HelmRepository.resource.kind)
            return [HelmRepository.parse(e) for e in found if Key.of(e).namespace == namespace]

        return cls(
            StaticLookup(given),
            cache_dir,
            list_repositories=repositories,
            cloud=cloud,
            user_logins=user_logins,
        )

    async def close(self) -> None:
        await self._builder.close()
        for provider in self._providers.values():
            await provider.close()
        for client in (self.repositories, self._external, self._http):
            await client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def fetch(self, source: Source) -> Artifact:
        """What the source's spec selects now, cached and described for `status.artifact`."""
        if isinstance(source, HelmRepository):
            file = await self.repositories.fetch_index(source)
            return describe(source, Pulled(file.digest, file))
        if isinstance(source, HelmChart):
            return describe(source, await self.pull_chart(source, await self.source_of(source)))
        return describe(source, await self.pull(source))

    async def pull(self, source: Source) -> Pulled:
        """`fetch` for a GitRepository, an OCIRepository or a Bucket, with all that it found."""
        return await self._provider(source).fetch(source)

    async def at_revision(self, source: GitRepository, revision: str) -> GitRepository:
        """A copy whose artifact is another branch, tag or commit, verified as the spec asks."""
        ref = await self.git.ref_for(source, revision)
        moved = source.replace(spec=source.spec.replace(ref=ref))
        pulled = await self.pull(moved)
        status = moved.status.replace(artifact=describe(moved, pulled), **pulled.observed)
        return moved.replace(status=status)

    async def pull_chart(self, chart: HelmChart, source: ChartSource) -> Pulled:
        """Pulls or builds the chart, from the artifact in the source's status if it has one."""
        spec = chart.spec
        if not isinstance(source, HelmRepository):
            if spec.verify:
                raise errors.unsupported(f"spec.verify on a chart from a {source.kind}")
            tree = source.status.artifact or await self.fetch(source)
            return await self._builder.from_tree(chart, source, tree)
        found = await self.repositories.pull(source, spec.chart, spec.version, verify=spec.verify)
        if spec.values_files:
            digest = found.file.digest
            built = await self._builder.with_values_files(chart, source, found.version, digest)
            return replace(built, verified=found.verified)
        observed = {"observed_chart_name": spec.chart, "observed_values_files": []}
        return Pulled(found.version, found.file, verified=found.verified, observed=observed)

    async def source_of(self, chart: HelmChart) -> ChartSource:
        reference = chart.spec.source_ref
        model = cast(type[ChartSource], SOURCE_KINDS[reference.kind])
        return await require(self._lookup, model, Key(chart.metadata.namespace, reference.name))

    async def package(
        self,
        chart: Path,
        destination: Path,
        *,
        namespace: str = "default",
        checkout: Path | None = None,
        spec_ignore: str | None = None,
    ) -> None:
        """Packages a chart folder of this machine, with its dependencies.

        Given the `checkout` that contains it, the result is what a GitRepository would give.
        """
        chart = chart.resolve()
        if checkout is None:
            await self.build(Path(chart.anchor), Recipe.plain(str(chart)), destination, namespace)
            return
        path = os.path.relpath(chart, checkout.resolve())
        async with temp_dirs.folder() as work:
            artifact = work / "artifact"
            await temp_dirs.run_in_thread(archive.pack_tree, checkout, spec_ignore, [], artifact)
            await temp_dirs.run_in_thread(archive.extract, artifact, work / "tree")
            await self.build(work / "tree", Recipe.plain(path), destination, namespace)

    async def build(self, root: Path, recipe: Recipe, destination: Path, namespace: str) -> None:
        """Packages a chart below `root`, which must have no links. Nothing outside it is read."""
        await self._builder.package(root, recipe, destination, namespace)

    @contextlib.asynccontextmanager
    async def open(self, source: Source) -> AsyncIterator[Path]:
        """The file that matches `status.artifact.digest`, kept from eviction. Do not change it."""
        if (artifact := source.status.artifact) is None:
            message = f"{source.kind} '{source.key}' has no artifact"
            raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
        if not is_own(artifact):
            opening = self._external.open(source.metadata.namespace, artifact)
        elif isinstance(source, HelmChart):
            opening = self._open_chart(source, await self.source_of(source), artifact)
        elif isinstance(source, HelmRepository):
            opening = self.repositories.open_index(source, artifact.digest)
        else:
            opening = self.open_at(source, artifact)
        async with opening as path:
            yield path

    @contextlib.asynccontextmanager
    async def extracted(self, source: Source) -> AsyncIterator[Path]:
        """A private copy of the artifact's files, without links, removed afterwards."""
        async with temp_dirs.folder() as directory:
            async with self.open(source) as path:
                await temp_dirs.run_in_thread(archive.extract, path, directory)
            yield directory

    def open_at(self, source: Source, artifact: Artifact, chart: str = "") -> OpenedFile:
        """A revision as the source's present spec gives it: its files, or a repository's chart."""
        if isinstance(source, HelmRepository):
            return self.repositories.open_chart(source, chart, artifact.revision, artifact.digest)
        return self._provider(source).open(source, artifact)

    def _open_chart(self, chart: HelmChart, source: ChartSource, artifact: Artifact) -> OpenedFile:
        if recipe := Recipe.of(artifact):
            _check_verified(chart, source, recipe)
            return self._builder.open(source, recipe, artifact.digest)
        if not isinstance(source, HelmRepository):
            message = f"HelmChart '{chart.key}' has no artifact from {source.kind} '{source.key}'"
            raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)
        return self.open_at(source, artifact, chart.spec.chart)

    def _open_tree(self, source: Bucket | GitRepository, recipe: Recipe) -> OpenedFile:
        """The source's files as they were when a chart was built."""
        current = source.status.artifact
        if current and current.digest == recipe.digest:
            return self.open(source)
        then = Pulled(recipe.revision, cache.Stored(recipe.digest, 0), recipe.source_metadata)
        return self.open_at(source, describe(source, then))

    def _provider(self, source: Source) -> Provider[Any]:
        if source.kind not in self._providers:
            raise errors.unsupported(f"{source.kind} sources")
        return self._providers[source.kind]


def is_own(artifact: Artifact) -> bool:
    return artifact.url.startswith(_OWN_URL)


def _check_verified(chart: HelmChart, source: ChartSource, recipe: Recipe) -> None:
    """Refuses a cached chart whose commit is no longer verified as the source asks."""
    if not isinstance(source, GitRepository) or not source.spec.verify:
        return
    verified = conditions.find(source.status.conditions, conditions.SOURCE_VERIFIED)
    revoked = source.status.artifact is None and verified and verified.status == "False"
    if revoked or recipe.origin != spec_digest(source):
        raise errors.VerificationError(
            f"HelmChart '{chart.key}' was built from {recipe.revision}, which is not verified "
            f"as GitRepository '{source.key}' now asks"
        )


def describe(source: Source, pulled: Pulled) -> Artifact:
    name = re.split("[:/]", pulled.revision)[-1] + ".tar.gz"
    if isinstance(source, HelmChart):
        name = f"{pulled.observed['observed_chart_name']}-{pulled.revision}.tgz"
    elif isinstance(source, HelmRepository):
        name = f"index-{pulled.revision.partition(':')[2]}.yaml"
    path = f"{source.kind.lower()}/{source.key}/{name}"
    new = Artifact(
        path=path,
        url=_OWN_URL + quote(path),
        revision=pulled.revision,
        digest=pulled.file.digest,
        size=pulled.file.size,
        last_update_time=conditions.timestamp(),
        metadata=dict(pulled.metadata),
    )
    old = source.status.artifact
    return old if old and old == new.replace(last_update_time=old.last_update_time) else new
