"""Refuses to fetch a source whose URL the projects of its namespace forbid."""

from helmrunner.api.sources import SOURCE_KINDS, HelmChart
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import projects
from helmrunner.release.projects import sources
from helmrunner.release.projects.sources import ChartOrigin
from helmrunner.sources.errors import SourceError


def applies(context: Context) -> bool:
    """Whether sources are checked. If references may cross namespaces, other projects may apply."""
    return context.settings.no_cross_namespace_refs


async def check(context: Context, source: outcome.Fetchable) -> None:
    """Raises `SourceError`, or `ProjectsUnreadable` for a transient error."""
    if not applies(context):
        return
    try:
        project_set = await context.projects.of(source.metadata.namespace)
    except ProjectsUnreadable as error:
        if error.transient:
            raise
        raise SourceError(projects.UNREADABLE, f"nothing is fetched for now: {error}") from None
    origin = await _origin(context, source) if project_set else None
    if origin and (found := sources.violations(project_set, [origin])):
        raise SourceError(projects.VIOLATION, projects.describe(found), retryable=False)


async def _origin(context: Context, source: outcome.Fetchable) -> ChartOrigin | None:
    if not isinstance(source, HelmChart):
        return ChartOrigin.of(source)
    # Charts are checked too: an OCI repository is never fetched, and an old index may remain.
    kind, key = source.source
    found = await StoreLookup(context).source(SOURCE_KINDS[kind], key)
    if found is None or isinstance(found, HelmChart):
        return None
    return ChartOrigin.of(found, source.spec.chart)
