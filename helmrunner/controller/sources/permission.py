"""Leaving a source unfetched if no release could use it, because its projects forbid its URL."""

from helmrunner.api.resources import Key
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
    """Otherwise a release that these projects do not govern may depend on the source."""
    return context.settings.no_cross_namespace_refs


async def check(context: Context, source: outcome.Fetchable) -> None:
    """Raises SourceError, and Unreadable for a passing fault."""
    if not applies(context):
        return
    try:
        governance = await context.projects.of(source.metadata.namespace)
    except ProjectsUnreadable as error:
        if error.transient:
            raise
        raise SourceError(projects.UNREADABLE, f"nothing is fetched for now: {error}") from None
    origin = await _origin(context, source) if governance else None
    if origin and (found := sources.violations(governance, [origin])):
        raise SourceError(projects.VIOLATION, projects.describe(found), retryable=False)


async def _origin(context: Context, source: outcome.Fetchable) -> ChartOrigin | None:
    if not isinstance(source, HelmChart):
        return ChartOrigin.of(source)
    # A registry has no index to refuse, and an old index still names its charts.
    reference = source.spec.source_ref
    key = Key(source.metadata.namespace, reference.name)
    found = await StoreLookup(context).source(SOURCE_KINDS[reference.kind], key)
    if found is None or isinstance(found, HelmChart):
        return None
    return ChartOrigin.of(found, source.spec.chart)
