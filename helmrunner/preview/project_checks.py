"""Checks a preview against its projects, as the controller would check the release."""

import asyncio
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.kube import errors
from helmrunner.masking import api_errors
from helmrunner.preview.render import ChartChoice, Renderer, RenderPlan
from helmrunner.projects import checks, origins
from helmrunner.projects.origins import SourceOrigins
from helmrunner.projects.reader import ProjectReader, ProjectsUnreadable
from helmrunner.release.projects import ProjectSet, Violation
from helmrunner.sources import revisions
from helmrunner.sources.errors import SourceError

_UNSIGNED = "local files have no signature, so the project's signing keys were not checked"


@dataclass(frozen=True)
class ProjectFindings:
    """The result of a project check. All of it is safe to show."""

    violations: tuple[Violation, ...] = ()
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why there may be more violations."""
    missing_right: str = ""


class PreviewProjectChecks:
    """Finds the violations that would block a release. The renderer must have `clusters`."""

    def __init__(self, renderer: Renderer, projects: ProjectReader | None = None) -> None:
        assert renderer.clusters is not None
        self._renderer = renderer
        self._lookup, self._clusters = renderer.lookup, renderer.clusters
        self._projects = projects or ProjectReader(renderer.clusters.kube)

    async def of_spec(self, release: HelmRelease) -> ProjectFindings:
        try:
            found = await checks.of_spec(self._projects, release, self._lookup, self._clusters)
        except (ProjectsUnreadable, SourceError) as error:
            return _unfinished(error)
        return ProjectFindings(checks.masked(found, self._renderer.secrets))

    async def of_plan(
        self, plan: RenderPlan, choice: ChartChoice, rendered: RenderedManifests | None
    ) -> ProjectFindings:
        """Checks `rendered`, or else the stored revision. Call it inside the plan's block."""
        release, cluster = plan.preview.release, plan.preview.cluster
        found: list[Violation] = []
        assert cluster is not None
        try:
            if (rules := await checks.rules_for(self._projects, release, cluster)) is None:
                return ProjectFindings()
            found += await checks.of_spec(self._projects, release, self._lookup, self._clusters)
            if rendered:
                installing = plan.preview.last is None
                found += await checks.of_manifests(rules, rendered, installing=installing)
            elif plan.current:
                found += await rules.of_record(plan.current)
            found += await self._of_chart(rules.project_set, release, choice)
            unsigned = choice.chart and rules.project_set.requires_signatures
            result = ProjectFindings(warnings=(_UNSIGNED,) if unsigned else ())
        except (ProjectsUnreadable, SourceError) as error:
            result = _unfinished(error)
        return replace(result, violations=checks.masked(found, plan.preview.values.secrets))

    async def _of_chart(
        self, projects: ProjectSet, release: HelmRelease, choice: ChartChoice
    ) -> list[Violation]:
        if choice.chart:  # A local chart has no revision to verify, but it has dependencies.
            if not await asyncio.to_thread((choice.chart / "Chart.yaml").is_file):
                return []
            fetched = await asyncio.to_thread(origins.fetched_for, choice.chart, choice.root)
            return origins.of_dependencies(projects, fetched)
        artifacts, lookup = self._renderer.artifacts, self._lookup
        source = await revisions.source_at(artifacts, lookup, release, choice.revision)
        return await SourceOrigins(artifacts, lookup).violations(projects, source)


def _unfinished(error: ProjectsUnreadable | SourceError) -> ProjectFindings:
    """The result of a check that failed. A 403 only warns, since the controller checks too."""
    message = f"the projects' rules were not checked: {error}"
    if isinstance(error.__cause__, errors.Forbidden):
        return ProjectFindings(warnings=(message,))
    right = api_errors.missing_right(error, message)
    return ProjectFindings(errors=(message,), missing_right=right)
