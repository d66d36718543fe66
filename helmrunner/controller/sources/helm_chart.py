"""Giving each HelmChart the chart that its spec selects from its source."""

from helmrunner.api.resources import Key
from helmrunner.api.sources import HelmChart, HelmRepository
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.release import conditions
from helmrunner.sources import errors
from helmrunner.sources.artifacts import Artifacts, is_own

CHART_PULL_SUCCEEDED = "ChartPullSucceeded"
_BY_SOURCE = "chart-source"


class HelmChartReconciler(SourceReconciler[HelmChart]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, HelmChart)
        self._artifacts = artifacts
        self._store.index(_BY_SOURCE, _sources)
        context.store(HelmRepository).subscribe(self._source_changed)

    async def fetch(self, source: HelmChart) -> outcome.Fetched | None:
        repository = await self._artifacts.source_of(source)
        index = repository.status.artifact
        if index is None or not outcome.is_usable(repository):
            _check_pending(repository)
            return None
        if _is_settled(source, index.revision):
            return None
        artifact = await self._artifacts.fetch_chart(source, repository)
        message = f"pulled '{source.spec.chart}' chart with version '{artifact.revision}'"
        return outcome.Fetched(
            artifact,
            reason=CHART_PULL_SUCCEEDED,
            message=message,
            event_reason=CHART_PULL_SUCCEEDED,
            event_message=message,
            observed={
                "url": artifact.url,
                "observed_chart_name": source.spec.chart,
                "observed_source_artifact_revision": index.revision,
            },
        )

    def _source_changed(self, old: HelmRepository | None, new: HelmRepository | None) -> None:
        source = new or old
        if source is None or not self._context.started or _offer(old) == _offer(new):
            return
        for key in self._store.lookup(_BY_SOURCE, (source.kind, source.key)):
            self._workers.enqueue(key)


def _sources(chart: HelmChart) -> list[tuple[str, Key]]:
    reference = chart.spec.source_ref
    return [(reference.kind, Key(chart.metadata.namespace, reference.name))]


def _offer(source: HelmRepository | None) -> tuple[object, ...]:
    """Everything about a source that can change what its charts make of it."""
    if source is None:
        return ()
    artifact = source.status.artifact
    if artifact and outcome.is_usable(source):
        # A chart that failed while the server was down need not sit out its backoff.
        return artifact.revision, source.metadata.generation, not outcome.failure(source)
    return source.metadata.generation, source.status.observed_generation, outcome.failure(source)


def _check_pending(repository: HelmRepository) -> None:
    """Raises unless the repository is only waiting for the first try of its spec."""
    cause = outcome.failure(repository)
    if not cause and repository.spec.suspend and outcome.suspended(repository) == repository.status:
        cause = "it is suspended"
    if cause:
        message = f"no artifact available for {repository.kind} '{repository.key}': {cause}"
        raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)


def _is_settled(chart: HelmChart, source_revision: str) -> bool:
    """The cache needs no look: whoever opens the artifact mends it."""
    status = chart.status
    return (
        status.artifact is not None
        and is_own(status.artifact)
        and status.observed_generation == chart.metadata.generation
        and status.observed_source_artifact_revision == source_revision
        and conditions.is_true(status.conditions, conditions.READY)
        and not outcome.is_requested(chart)
    )
