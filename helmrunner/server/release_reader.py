"""Reads and renders a release for a caller who lacks the permissions to do that directly.

It uses the release's identity and the controller's restrictions, so it runs no template that the
controller would refuse to run.
"""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.api.sources import Source
from helmrunner.concurrency.user_limiter import UserLimiter
from helmrunner.helm.clusters import Clusters
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.helm.runner import HelmRunner
from helmrunner.kube.client import KubeClient
from helmrunner.operations.preview import local_chart, run
from helmrunner.operations.preview.local_chart import PackagedChart
from helmrunner.operations.read import history, listing, outdated, ownership, release_view
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.preview.project_checks import PreviewProjectChecks
from helmrunner.preview.render import ChartChoice, PreviewError, Renderer
from helmrunner.projects import checks, origins
from helmrunner.projects.origins import SourceOrigins
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable
from helmrunner.release import projects
from helmrunner.release.chart import references
from helmrunner.release.projects import Violation
from helmrunner.server import version_check
from helmrunner.server.auth.authentication import Caller
from helmrunner.server.http.errors import HttpError
from helmrunner.server.settings import Settings
from helmrunner.sources import revisions
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import ClusterLookup
from helmrunner.sources.schemas import AllowedSchemas
from helmrunner.sources.versions.selection import NoVersions

_MAX_PREVIEWS = 4
_PREVIEWS_PER_USER = 2
_VERSION_CHECK_SECONDS = 120.0
"""A tenant sets a source's timeout, and must not keep the slots of other callers."""
_NOT_RENDERED = "the chart was not rendered, since the project does not permit it"


class NotPermitted(HttpError):
    def __init__(self, violations: Sequence[Violation]) -> None:
        super().__init__(403, projects.describe(violations))
        self.violations = tuple(violations)


class ReleaseReader:
    """Use it with `async with`."""

    def __init__(self, kube: KubeClient, settings: Settings, projects: ProjectReader) -> None:
        self._kube = kube
        self._settings = settings
        self._projects = projects
        self._lookup = ClusterLookup(kube)
        # Only the cluster's own sources and ConfigMaps get these, as they do from the controller.
        cloud = settings.access_policy.identities(kube)
        self.clusters = Clusters(kube, settings.access_policy, cloud)
        self._artifacts = Artifacts.for_cluster(
            kube, settings.cache_dir, fresh_indexes=True, cloud=cloud
        )
        self._origins = SourceOrigins(self._artifacts, self._lookup)
        self._stack = contextlib.AsyncExitStack()
        self.runner = HelmRunner(
            settings.tools,
            default_upgrade_crds=settings.default_upgrade_crds,
            allow_dns_lookups=settings.feature_gates.allow_dns_lookups,
            schema_urls=AllowedSchemas(settings.allow_schema_urls),
        )
        self._limiter = UserLimiter(at_once=_MAX_PREVIEWS, per_user=_PREVIEWS_PER_USER)
        self._version_checks = UserLimiter(at_once=_MAX_PREVIEWS, per_user=1)
        self._renderer = Renderer(
            self.runner,
            self._artifacts,
            self._lookup,
            self.clusters,
            check_source=self._check_source,
            gates=settings.feature_gates,
        )

    async def __aenter__(self) -> Self:
        for part in (self.clusters, self._artifacts, self.runner):
            await self._stack.enter_async_context(part)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def check_references(self, release: HelmRelease) -> None:
        """Raises PreviewError for a source that the controller's flags forbid."""
        if why := self._why_blocked(release):
            raise PreviewError(why)

    @contextlib.asynccontextmanager
    async def open_view(self, release: HelmRelease) -> AsyncIterator[release_view.ReleaseView]:
        opening = release_view.open_view_in(self.clusters, self._kube, release, for_caller=True)
        async with opening as view:
            shows_sources = await self._may_see_source(release)
            yield replace(view, projects=self._projects, shows_sources=shows_sources)

    async def validate(self, release: HelmRelease, caller: Caller, *, fetch: bool) -> list[str]:
        """Returns warnings. Raises PreviewError and NotPermitted."""
        async with self._preview_slot(release, caller):
            if not fetch:
                return []
            source = await revisions.source_at(self._artifacts, self._lookup, release, "")
            await self._check_source(release, source)
            if not await self._projects.of(release.key.namespace):
                return []
            try:
                async with self._renderer.plan(release, ChartChoice()) as plan:
                    checker = PreviewProjectChecks(self._renderer, self._projects)
                    result = await checker.of_plan(plan, ChartChoice(), await plan.preview.render())
            except PreviewError as error:  # Its values may be about to be created.
                return [f"its objects were not checked against the project: {error}"]
        if result.violations:
            raise NotPermitted(result.violations)
        return [*result.warnings, *result.errors]

    async def render(
        self, release: HelmRelease, caller: Caller, revision: str = ""
    ) -> RenderedManifests:
        """Raises PreviewError and NotPermitted."""
        async with self._preview_slot(release, caller):
            renderer = await self._masking_renderer(release)
            return await renderer.render(release, ChartChoice(revision=revision))

    @contextlib.asynccontextmanager
    async def open_renderer(self, release: HelmRelease, caller: Caller) -> AsyncIterator[Renderer]:
        """For reading the release's chart. A project's refusal is a PreviewError too."""
        try:
            async with self._preview_slot(release, caller):
                yield self._renderer
        except NotPermitted as error:
            raise PreviewError(error.detail) from None

    async def diff(self, release: HelmRelease, caller: Caller, revision: str = "") -> ReleaseDiff:
        try:
            async with self._preview_slot(release, caller):
                renderer = await self._masking_renderer(release)
                differ = run.differ(renderer, self._kube, self._projects)
                found = await differ.of(release, release, ChartChoice(revision=revision))
        except PreviewError as error:
            return ReleaseDiff(release.key, errors=(str(error),))
        except NotPermitted as error:
            return ReleaseDiff(release.key, errors=(_NOT_RENDERED,), violations=error.violations)
        return await self._without_foreign_objects(found, release, caller)

    async def package(
        self, release: HelmRelease, caller: Caller, choice: ChartChoice, artifacts: Artifacts
    ) -> PackagedChart:
        """Diffs an upload as the release, so it is only for a caller who may edit that.

        `artifacts` fetches the chart's dependencies. Raises PreviewError and NotPermitted.
        """
        async with self._preview_slot(release, caller):
            renderer = replace(await self._masking_renderer(release), artifacts=artifacts)
            differ = run.differ(renderer, self._kube, self._projects)
            found = await local_chart.package(differ, self._projects, release, choice)
        return replace(found, diff=await self._without_foreign_objects(found.diff, release, caller))

    async def outdated(
        self, releases: Mapping[Key, listing.Summary], namespace: str, caller: Caller
    ) -> list[outdated.Row]:
        """Asks only the sources that the controller would let each release use."""

        async def permit(release: HelmRelease) -> None:
            if why := self._why_blocked(release) or await origins.why_refused(
                self._projects, survey.lookup, release
            ):
                raise NoVersions(why)

        async with self._version_checks.take(caller.user.name):
            groups = await version_check.read(self._kube, releases, namespace)
            survey = outdated.Survey(self._artifacts, self._lookup, seconds=_VERSION_CHECK_SECONDS)
            return await version_check.check(survey, groups, permit)

    async def _without_foreign_objects(
        self, found: ReleaseDiff, release: HelmRelease, caller: Caller
    ) -> ReleaseDiff:
        if not found.objects:
            return found
        async with self.clusters.of(release) as cluster:
            reader = None if release.spec.kube_config else caller.kube
            return await ownership.hide_foreign_objects(found, cluster, reader)

    async def _masking_renderer(self, release: HelmRelease) -> Renderer:
        """A renderer that also masks the stored manifests' secrets, so no preview reveals them."""
        async with self.open_view(release) as found:
            return replace(self._renderer, secrets=await history.own_secrets(found))

    @contextlib.asynccontextmanager
    async def _preview_slot(self, release: HelmRelease, caller: Caller) -> AsyncIterator[None]:
        """Checks that the release's source may be fetched, and then waits for a preview slot."""
        self.check_references(release)
        try:
            if found := await checks.of_spec(self._projects, release, self._lookup, self.clusters):
                raise NotPermitted(found)
            async with self._limiter.take(caller.user.name):
                yield
        except SourceError as error:
            raise PreviewError(str(error)) from None

    async def _check_source(self, release: HelmRelease, source: Source) -> None:
        applicable = await self._projects.of(release.key.namespace)
        if applicable and (found := await self._origins.violations(applicable, source)):
            raise NotPermitted(found)

    async def _may_see_source(self, release: HelmRelease) -> bool:
        """Naming another namespace's source does not show it, if the project forbids that one."""
        if self._why_blocked(release):
            return False
        spec, own = release.spec, release.key.namespace
        reference = spec.chart_ref or (spec.chart.spec.source_ref if spec.chart else None)
        if reference is None or (reference.namespace or own) == own:
            return True
        try:
            return not await origins.why_refused(self._projects, self._lookup, release)
        except (ProjectsUnreadable, SourceError):
            return False

    def _why_blocked(self, release: HelmRelease) -> str:
        settings = self._settings
        refusal = references.refusal(
            release, settings.feature_gates, no_cross_namespace=settings.no_cross_namespace_refs
        )
        return refusal.message if refusal and (release.spec.chart or release.spec.chart_ref) else ""
