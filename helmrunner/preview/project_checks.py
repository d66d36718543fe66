"""Checks a preview against its projects, as the controller would check the release."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.kube import errors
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
    """All of it is safe to show."""

    violations: tuple[Violation, ...] = ()
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why there may be more violations."""


class PreviewProjectChecks:
    """What the controller would say to a preview. The renderer must have `clusters`."""

    def __init__(self, renderer: Renderer, projects: ProjectReader | None = None) -> None:
        assert renderer.clusters is not None
        self._renderer = renderer
        self._clusters = renderer.clusters
        self._projects = projects or ProjectReader(renderer.clusters.kube)

    async def of_spec(self, release: HelmRelease) -> ProjectFindings:
        try:
            found = await checks.of_spec(
                self._projects, release, self._renderer.lookup, self._clusters
            )
        except (ProjectsUnreadable, SourceError) as error:
            return _unfinished(error)
        return ProjectFindings(checks.masked(found, self._renderer.secrets))

    async def of_plan(
        self, plan: RenderPlan, choice: ChartChoice, rendered: RenderedManifests | None
    ) -> ProjectFindings:
        """Call it inside the plan's block. Without `rendered`, the stored revision is judged."""
        release, cluster = plan.preview.release, plan.preview.cluster
        found: list[Violation] = []
        assert cluster is not None
        try:
            if (rules := await checks.rules_for(self._projects, release, cluster)) is None:
                return ProjectFindings()
            found += await checks.of_spec(
                self._projects, release, self._renderer.lookup, self._clusters
            )
            if rendered:
                found += await checks.of_manifests(
                    rules, rendered, installing=plan.preview.last is None
                )
            elif plan.current:
                found += await rules.of_record(plan.current)
            found += await self._of_chart(rules.governance, release, choice)
            unsigned = choice.chart and rules.governance.requires_signatures
            verdict = ProjectFindings(warnings=(_UNSIGNED,) if unsigned else ())
        except (ProjectsUnreadable, SourceError) as error:
            verdict = _unfinished(error)
        return replace(verdict, violations=checks.masked(found, plan.preview.values.secrets))

    async def _of_chart(
        self, governance: ProjectSet, release: HelmRelease, choice: ChartChoice
    ) -> list[Violation]:
        if choice.chart:
            return await asyncio.to_thread(_of_local, governance, choice.chart, choice.root)
        artifacts, lookup = self._renderer.artifacts, self._renderer.lookup
        source = await revisions.source_at(artifacts, lookup, release, choice.revision)
        return await SourceOrigins(artifacts, lookup).violations(governance, source)


def _unfinished(error: ProjectsUnreadable | SourceError) -> ProjectFindings:
    """Someone who may not read projects still gets a diff, as the controller enforces them."""
    message = f"the projects' rules were not checked: {error}"
    if isinstance(error.__cause__, errors.Forbidden):
        return ProjectFindings(warnings=(message,))
    return ProjectFindings(errors=(message,))


def _of_local(governance: ProjectSet, chart: Path, root: Path | None) -> list[Violation]:
    """Local files have no revision to be signed, but their dependencies are fetched."""
    if not (chart / "Chart.yaml").is_file():
        return []
    return origins.of_dependencies(governance, origins.fetched_for(chart, root))
