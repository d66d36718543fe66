"""The violations of a release, found in one way for the controller, `diff` and the API."""

import contextlib
from collections.abc import Collection, Iterable

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.dry_run import render
from helmrunner.helm.dry_run.render import RenderedManifests
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.masking.masker import Masker
from helmrunner.projects import origins
from helmrunner.projects.reader import ProjectReader
from helmrunner.release.projects import Violation, sources
from helmrunner.sources.lookup import Lookup


async def rules_for(
    projects: ProjectReader, release: HelmRelease, cluster: Cluster
) -> ProjectRules | None:
    """None outside any project. Raises Unreadable."""
    governance = await projects.of(release.metadata.namespace)
    return ProjectRules(governance, release, cluster, projects.live_labels) if governance else None


async def of_spec(
    projects: ProjectReader, release: HelmRelease, lookup: Lookup, clusters: Clusters
) -> list[Violation]:
    """Its sources' URLs and its destination. Nothing is fetched, and no remote cluster is asked.

    A source or a kubeconfig that is missing is no violation. Raises Unreadable and SourceError.
    """
    governance = await projects.of(release.metadata.namespace)
    if not governance:
        return []
    found = sources.violations(governance, await origins.declared(lookup, release))
    with contextlib.suppress(AccessError):
        async with clusters.of(release) as cluster:
            found += ProjectRules(
                governance, release, cluster, projects.live_labels
            ).of_destination()
    return found


async def of_manifests(
    rules: ProjectRules, rendered: RenderedManifests, *, installing: bool
) -> list[Violation]:
    crds = () if rendered.crd_policy == "Skip" else rendered.crds
    kinds = [kind for obj in (*crds, *rendered.objects) for kind in render.kinds_of(obj)]
    found = await rules.of_preparation(crds, installing=installing)
    found += await rules.of_objects(rendered.objects, rendered.hooks, coming=kinds)
    return list(dict.fromkeys(found))


def masked(
    violations: Iterable[Violation], secrets: Masker | Collection[str]
) -> tuple[Violation, ...]:
    mask = Masker.given(secrets).field
    shown = (each.masked(mask) for each in violations)
    return tuple(dict.fromkeys(shown))
