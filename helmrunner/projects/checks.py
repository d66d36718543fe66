"""Finds a release's project violations, for the controller, `diff` and the API alike.

What fetches and renders is imported on use, so that `helmrunner status` does not load it.
"""

import contextlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.clusters import AccessError, Clusters
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.masking.masker import Masker
from helmrunner.projects.reader import ProjectReader
from helmrunner.release.projects import Violation, sources
from helmrunner.release.record import Record
from helmrunner.sources.lookup import Lookup

if TYPE_CHECKING:
    from helmrunner.helm.dry_run.render import RenderedManifests


async def rules_for(
    projects: ProjectReader, release: HelmRelease, cluster: Cluster
) -> ProjectRules | None:
    """The rules of the release's projects, or None if it has none. Raises ProjectsUnreadable."""
    applicable = await projects.of(release.metadata.namespace)
    return ProjectRules(applicable, release, cluster, projects.live_labels) if applicable else None


async def of_spec(
    projects: ProjectReader, release: HelmRelease, lookup: Lookup, clusters: Clusters
) -> list[Violation]:
    """Checks the sources' URLs and the destination, without fetching or asking a remote cluster.

    A missing source or kubeconfig is no violation. Raises ProjectsUnreadable and SourceError.
    """
    from helmrunner.projects import origins

    if not (applicable := await projects.of(release.metadata.namespace)):
        return []
    found = sources.violations(applicable, await origins.declared(lookup, release))
    with contextlib.suppress(AccessError):
        async with clusters.of(release) as cluster:
            rules = ProjectRules(applicable, release, cluster, projects.live_labels)
            found += rules.of_destination()
    return found


async def of_manifests(
    rules: ProjectRules, rendered: "RenderedManifests", *, installing: bool
) -> list[Violation]:
    from helmrunner.helm.dry_run import render

    crds = () if rendered.crd_policy == "Skip" else rendered.crds
    kinds = [kind for obj in (*crds, *rendered.objects) for kind in render.kinds_of(obj)]
    found = await rules.of_preparation(crds, installing=installing)
    found += await rules.of_objects(rendered.objects, rendered.hooks, coming=kinds)
    return list(dict.fromkeys(found))


async def of_revision(rules: ProjectRules, stored: Record) -> list[Violation]:
    """Checks a stored revision's objects, and whether it may have come from local files."""
    return sources.of_record(rules.project_set, stored) + await rules.of_record(stored)


def masked(
    violations: Iterable[Violation], secrets: Masker | Collection[str]
) -> tuple[Violation, ...]:
    mask = Masker.given(secrets).field
    return tuple(dict.fromkeys(each.masked(mask) for each in violations))
