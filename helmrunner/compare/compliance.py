"""The violations of a release, found in one way for the controller, `diff` and the API."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare.projects import Projects, Unreadable
from helmrunner.compare.render import Choice, Plan, Renderer
from helmrunner.helm import preview
from helmrunner.helm.access import AccessError, Clusters
from helmrunner.helm.admission import Admission
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.preview import Manifests
from helmrunner.kube import errors
from helmrunner.release import project_sources
from helmrunner.release.masker import Masker
from helmrunner.release.projects import Governance, Violation
from helmrunner.sources import provenance, revisions
from helmrunner.sources.errors import SourceError
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.provenance import Provenance

_UNSIGNED = "local files have no signature, so the project's signing keys were not checked"


async def admission(projects: Projects, release: HelmRelease, cluster: Cluster) -> Admission | None:
    """None outside any project. Raises Unreadable."""
    governance = await projects.of(release.metadata.namespace)
    return Admission(governance, release, cluster, projects.live_labels) if governance else None


async def of_spec(
    projects: Projects, release: HelmRelease, lookup: Lookup, clusters: Clusters
) -> list[Violation]:
    """Its sources' URLs and its destination. Nothing is fetched, and no remote cluster is asked.

    A source or a kubeconfig that is missing is no violation. Raises Unreadable and SourceError.
    """
    governance = await projects.of(release.metadata.namespace)
    if not governance:
        return []
    found = project_sources.violations(governance, await provenance.declared(lookup, release))
    with contextlib.suppress(AccessError):
        async with clusters.of(release) as cluster:
            found += Admission(governance, release, cluster, projects.live_labels).of_destination()
    return found


async def of_manifests(
    rules: Admission, rendered: Manifests, *, installing: bool
) -> list[Violation]:
    crds = () if rendered.crd_policy == "Skip" else rendered.crds
    kinds = [kind for obj in (*crds, *rendered.objects) for kind in preview.kinds_of(obj)]
    found = await rules.of_preparation(crds, installing=installing)
    found += await rules.of_objects(rendered.objects, rendered.hooks, coming=kinds)
    return list(dict.fromkeys(found))


def masked(
    violations: Iterable[Violation], secrets: Masker | Collection[str]
) -> tuple[Violation, ...]:
    mask = Masker.given(secrets).field
    shown = (each.masked(mask) for each in violations)
    return tuple(dict.fromkeys(shown))


@dataclass(frozen=True)
class Verdict:
    """All of it is safe to show."""

    violations: tuple[Violation, ...] = ()
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why there may be more violations."""


class Review:
    """What the controller would say to a preview. The renderer must have `clusters`."""

    def __init__(self, renderer: Renderer, projects: Projects | None = None) -> None:
        assert renderer.clusters is not None
        self._renderer = renderer
        self._clusters = renderer.clusters
        self._projects = projects or Projects(renderer.clusters.kube)

    async def of_spec(self, release: HelmRelease) -> Verdict:
        try:
            found = await of_spec(self._projects, release, self._renderer.lookup, self._clusters)
        except (Unreadable, SourceError) as error:
            return _unfinished(error)
        return Verdict(masked(found, self._renderer.secrets))

    async def of_plan(self, plan: Plan, choice: Choice, rendered: Manifests | None) -> Verdict:
        """Call it inside the plan's block. Without `rendered`, the stored revision is judged."""
        release, cluster = plan.preview.release, plan.preview.cluster
        found: list[Violation] = []
        assert cluster is not None
        try:
            if (rules := await admission(self._projects, release, cluster)) is None:
                return Verdict()
            found += await of_spec(self._projects, release, self._renderer.lookup, self._clusters)
            if rendered:
                found += await of_manifests(rules, rendered, installing=plan.preview.last is None)
            elif plan.current:
                found += await rules.of_record(plan.current)
            found += await self._of_chart(rules.governance, release, choice)
            unsigned = choice.chart and rules.governance.requires_signatures
            verdict = Verdict(warnings=(_UNSIGNED,) if unsigned else ())
        except (Unreadable, SourceError) as error:
            verdict = _unfinished(error)
        return replace(verdict, violations=masked(found, plan.preview.values.secrets))

    async def _of_chart(
        self, governance: Governance, release: HelmRelease, choice: Choice
    ) -> list[Violation]:
        if choice.chart:
            return await asyncio.to_thread(_of_local, governance, choice.chart, choice.root)
        artifacts, lookup = self._renderer.artifacts, self._renderer.lookup
        source = await revisions.source_at(artifacts, lookup, release, choice.revision)
        return await Provenance(artifacts, lookup).violations(governance, source)


def _unfinished(error: Unreadable | SourceError) -> Verdict:
    """Someone who may not read projects still gets a diff, as the controller enforces them."""
    message = f"the projects' rules were not checked: {error}"
    if isinstance(error.__cause__, errors.Forbidden):
        return Verdict(warnings=(message,))
    return Verdict(errors=(message,))


def _of_local(governance: Governance, chart: Path, root: Path | None) -> list[Violation]:
    """Local files have no revision to be signed, but their dependencies are fetched."""
    if not (chart / "Chart.yaml").is_file():
        return []
    return provenance.of_dependencies(governance, provenance.fetched_for(chart, root))
