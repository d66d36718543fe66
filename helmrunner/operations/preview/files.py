"""Renders the clusters of a user's files, and diffs one of them against the live cluster."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.concurrency.tasks import run_all
from helmrunner.errors import InputError
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube.client import KubeClient
from helmrunner.masking.masker import Masker
from helmrunner.operations.preview import run
from helmrunner.operations.preview.run import Rendering
from helmrunner.preview.cluster_renderer import ClusterRenderer
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.offline.capabilities import Capabilities, Known
from helmrunner.preview.render import ChartChoice, PreviewError
from helmrunner.release import annotations
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.repository.cluster import ClusterFiles, listed, name_of
from helmrunner.sources.files import temp_dirs

T = TypeVar("T", Rendering, ReleaseDiff)
_FOLLOWED_ELSEWHERE = {(each.group, each.kind) for each in (KUSTOMIZATION, HELM_RELEASE)}


@dataclass(frozen=True)
class Previews:
    """The settings of one command."""

    runner: HelmRunner
    cache: Path
    name: str | None = None
    namespace: str = "default"
    choice: ChartChoice = field(default_factory=ChartChoice)
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    on_progress: Callable[[int, int], None] = lambda done, total: None
    known: Known = field(default_factory=Known)

    @contextlib.asynccontextmanager
    async def open(
        self, cluster: ClusterFiles, kube: KubeClient | None = None
    ) -> AsyncIterator[tuple[ClusterRenderer, Capabilities]]:
        files, version = cluster.files, self.kube_version
        async with (
            run.renderer(self.runner, self.cache, kube, files, kube_version=version) as plain,
            temp_dirs.folder() as work,
        ):
            own = ClusterRenderer(cluster, replace(plain, api_versions=self.api_versions), work)
            capabilities = Capabilities(own, self.known)
            yield (
                own.with_renderer(replace(own.renderer, served=capabilities.for_chart)),
                capabilities,
            )

    def selected(self, cluster: ClusterFiles) -> list[HelmRelease]:
        releases = run.select_releases(cluster.files, self.name, self.namespace)
        if self.choice != ChartChoice() and not self.name:
            # The choice is meant for a parent, and its children have charts of their own.
            owners = ((each, cluster.owner_of(each)) for each in releases)
            releases = [each for each, by in owners if not (by and by.kind == HELM_RELEASE.kind)]
        run.check_choice(self.choice.revision, self.choice.chart is not None, releases)
        return releases

    def require_any(self, found: Sequence[object], clusters: Sequence[ClusterFiles]) -> None:
        if not (found or any(each.errors for each in clusters)):
            notes = [warning for each in clusters for warning in each.warnings]
            problem = f"the files hold no HelmRelease {self.name or ''}".rstrip()
            raise InputError("\n  ".join([problem, *notes]))

    async def render(
        self, cluster: ClusterFiles, kube: KubeClient | None, *, hooks: bool, crds: bool
    ) -> tuple[list[Rendering], list[str]]:
        """The renderings, and the warnings that concern all of them."""
        masker = Masker.given(cluster.files.secrets)
        async with self.open(cluster, kube) as (own, capabilities):

            async def one(release: HelmRelease) -> Rendering:
                try:
                    choice = await own.checked_choice(release, self.choice)
                except PreviewError as error:
                    return Rendering(release.key, errors=(str(error),))
                live = await run.find_live(release, kube)
                found = await run.rendering(
                    own.renderer, release, live, choice, hooks=hooks, crds=crds
                )
                return replace(found, warnings=masker.fields(_warnings(cluster, release, found)))

            releases = self.selected(cluster)
            found = await run_all(one, releases, on_progress=self.on_progress)
            pairs = zip(releases, found, strict=True)
            found = [replace(e, errors=cluster.placed(release, e.errors)) for release, e in pairs]
            return with_masked_keys(found, cluster.files.secrets), [
                *cluster.warnings,
                *masker.fields(capabilities.warnings),
            ]


def with_masked_keys(results: Sequence[T], secrets: frozenset[str]) -> list[T]:
    """A secret variable may be part of a release's name."""
    masker = Masker.given(secrets)
    return [replace(each, key=Key(*masker.fields(each.key))) for each in results]


def _warnings(cluster: ClusterFiles, release: HelmRelease, found: Rendering) -> tuple[str, ...]:
    warnings, owner = [*cluster.release_warnings.get(release.key, ())], cluster.owner_of(release)
    if owner and cluster.is_suspended(owner):
        warnings.append(f"{name_of(owner)} is suspended, so it does not apply this release")
    ids = map(ObjectId.of, found.objects if annotations.folder(release) is None else ())
    if names := listed([str(id_) for id_ in ids if (id_.group, id_.kind) in _FOLLOWED_ELSEWHERE]):
        warnings.append(f"what a chart renders is not followed: {names}")
    return tuple(warnings)
