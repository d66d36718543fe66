"""Reading and rendering a release for a caller who could not do so with their own rights.

It acts as the controller would: as the release's identity, and under the same restrictions.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import EXTERNAL_ARTIFACT
from helmrunner.compare.diff import ReleaseDiff
from helmrunner.compare.projects import Projects
from helmrunner.compare.render import Choice, PreviewError, Renderer
from helmrunner.compare.unified import Action
from helmrunner.helm.access import Clusters
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.preview import Manifests
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations import preview, subject
from helmrunner.operations.belonging import Belonging
from helmrunner.release import gates
from helmrunner.release.manifest import ObjectId
from helmrunner.server.settings import Settings
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import ClusterLookup

_PREVIEWS_AT_ONCE = 4
_WITHHELD = "not shown: the live object is not labelled as this release's, and you may not read it"


class Deputy:
    """Use it with `async with`."""

    def __init__(self, kube: KubeClient, settings: Settings, projects: Projects) -> None:
        self._projects = projects
        self._kube = kube
        self._settings = settings
        self._clusters = Clusters(kube, settings.access_policy)
        self._artifacts = Artifacts.for_cluster(kube, settings.cache_dir)
        self._stack = contextlib.AsyncExitStack()
        self.runner = HelmRunner(
            settings.tools,
            default_upgrade_crds=settings.default_upgrade_crds,
            allow_dns_lookups=settings.feature_gates.allow_dns_lookups,
        )
        self.turns = asyncio.Semaphore(_PREVIEWS_AT_ONCE)
        self._renderer = Renderer(self.runner, self._artifacts, ClusterLookup(kube), self._clusters)

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._clusters)
        await self._stack.enter_async_context(self._artifacts)
        await self._stack.enter_async_context(self.runner)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def check_references(self, release: HelmRelease) -> None:
        """Raises PreviewError for a source that the controller's flags forbid."""
        if why := self._why_forbidden(release):
            raise PreviewError(why)

    @contextlib.asynccontextmanager
    async def opened(self, release: HelmRelease) -> AsyncIterator[subject.Subject]:
        async with subject.opened_in(self._clusters, self._kube, release, as_deputy=True) as found:
            yield replace(found, shows_sources=not self._why_forbidden(release))

    async def check_source(self, release: HelmRelease) -> None:
        """Raises PreviewError unless the source has what the spec selects."""
        self.check_references(release)
        async with self.turns:
            try:
                await revisions.source_at(self._artifacts, self._renderer.lookup, release, "")
            except SourceError as error:
                raise PreviewError(str(error)) from None

    async def render(self, release: HelmRelease, revision: str = "") -> Manifests:
        """Raises PreviewError."""
        self.check_references(release)
        async with self.turns:
            return await self._renderer.render(self._defaulted(release), Choice(revision=revision))

    async def diff(
        self, release: HelmRelease, caller: KubeClient, revision: str = ""
    ) -> ReleaseDiff:
        if why := self._why_forbidden(release):
            return ReleaseDiff(release.key, errors=(why,))
        release, differ = self._defaulted(release), preview.differ(self._renderer, self._kube)
        async with self.turns:
            found = await differ.of(release, release, Choice(revision=revision))
        return await self._without_foreign(found, release, caller)

    async def _without_foreign(
        self, diff: ReleaseDiff, release: HelmRelease, caller: KubeClient
    ) -> ReleaseDiff:
        """A chart or a forged record can name any object, and so have its content shown."""
        live = {each.id for each in diff.objects if each.action in (Action.CHANGE, Action.PRUNE)}
        if not live:
            return diff
        async with self._clusters.of(release) as cluster:
            foreign = live - await Belonging(cluster, release.key).proven(live)
            if not release.spec.kube_config:
                own = Cluster(caller, cluster.discovery)
                foreign = {id_ for id_ in foreign if not await _is_readable(own, id_)}
        objects = (
            replace(o, lines=(), note=_WITHHELD) if o.id in foreign else o for o in diff.objects
        )
        return replace(diff, objects=tuple(objects))

    def _defaulted(self, release: HelmRelease) -> HelmRelease:
        return gates.with_defaults(release, self._settings.feature_gates)

    def _why_forbidden(self, release: HelmRelease) -> str:
        spec, settings = release.spec, self._settings
        source = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
        if source is None:
            return ""
        what = f"{source.kind} '{source.namespace or release.key.namespace}/{source.name}'"
        if settings.no_cross_namespace_refs and source.namespace not in ("", release.key.namespace):
            return f"cannot use {what}: cross-namespace references have been blocked"
        if source.kind == EXTERNAL_ARTIFACT.kind and not settings.feature_gates.external_artifact:
            return f"cannot use {what}: the ExternalArtifact feature gate is disabled"
        return ""


async def _is_readable(cluster: Cluster, id_: ObjectId) -> bool:
    try:
        resource = await cluster.discovery.resource(cluster.kube, id_.api_version, id_.kind)
        await cluster.kube.get(resource, id_.namespace, id_.name, metadata_only=True)
    except errors.KubeError:
        return False
    return True
