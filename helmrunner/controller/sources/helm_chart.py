"""Gives each HelmChart the chart that its spec selects from its source."""

import contextlib

from helmrunner.api.resources import Key
from helmrunner.api.sources import Bucket, GitRepository, HelmChart, HelmRepository
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.release import annotations, conditions
from helmrunner.release.chart.source import failure_of
from helmrunner.sources import errors, redaction
from helmrunner.sources.artifacts import Artifacts, describe, is_own
from helmrunner.sources.chart_build.recipe import ChartSource, Recipe, spec_digest
from helmrunner.sources.provider import Pulled

CHART_PULL_SUCCEEDED = "ChartPullSucceeded"
CHART_PACKAGE_SUCCEEDED = "ChartPackageSucceeded"
FILES_EXCLUDED = "FilesExcluded"
_BY_SOURCE = "chart-source"


class HelmChartReconciler(SourceReconciler[HelmChart]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, HelmChart)
        self._artifacts = artifacts
        self._chosen_here: set[Key] = set()
        self._store.subscribe(self._forget_deleted)
        self._store.index(_BY_SOURCE, lambda chart: [chart.source])
        models: list[type[ChartSource]] = [Bucket, GitRepository, HelmRepository]
        for model in models:
            context.on_change(model, _fingerprint, lambda ref, _: self._enqueue_by(_BY_SOURCE, ref))

    async def fetch(self, source: HelmChart) -> outcome.Fetched | None:
        origin = await self._artifacts.source_of(source)
        if isinstance(origin, HelmRepository) and origin.spec.type == "oci":
            revision = ""  # It has no artifact, so the registry is asked at each interval.
        elif origin.status.artifact is None or not outcome.is_usable(origin):
            _check_pending(origin)
            return None
        else:
            revision = origin.status.artifact.revision
            if _is_up_to_date(source, revision) and await self._needs_no_build(source, origin):
                return None
        pulled = await self._artifacts.pull_chart(source, origin)
        fetched = _fetched(source, pulled, revision)
        if pulled.warning and fetched.artifact != source.status.artifact:
            self._context.events.record(source, FILES_EXCLUDED, pulled.warning, warning=True)
        return fetched

    async def _needs_no_build(self, chart: HelmChart, source: ChartSource) -> bool:
        """Whether the artifact is current, given that it is of its source's revision."""
        if isinstance(source, HelmRepository):
            # The cache is not checked, because opening an artifact downloads it again if needed.
            return await self._is_still_chosen(chart, source)
        recipe = chart.status.artifact and Recipe.of(chart.status.artifact)
        tree = source.status.artifact
        if not recipe or not tree or recipe.origin != spec_digest(source):
            return False
        if recipe.revision == tree.revision and recipe.digest != tree.digest:
            return False
        if failure_of(source):
            return True
        try:
            # Opening fails if the chart's commit or a dependency is gone from its origin.
            async with self._artifacts.open(chart):
                return True
        except errors.SourceError:
            return False

    async def _is_still_chosen(self, chart: HelmChart, source: HelmRepository) -> bool:
        """Whether the index gives the artifact's version.

        It is checked once per process, because another controller may have chosen differently.
        """
        artifact, spec = chart.status.artifact, chart.spec
        if artifact is None or chart.key in self._chosen_here:
            return True
        recipe = Recipe.of(artifact)
        version = recipe.revision if recipe else artifact.revision
        with contextlib.suppress(errors.SourceError):
            if version != spec.version:
                entry = await self._artifacts.repositories.choose(source, spec.chart, spec.version)
                if entry.version != version:
                    return False
            self._chosen_here.add(chart.key)
        return True

    def _forget_deleted(self, old: HelmChart | None, new: HelmChart | None) -> None:
        if old and not new:
            self._chosen_here.discard(old.key)


def _fetched(chart: HelmChart, pulled: Pulled, source_revision: str) -> outcome.Fetched:
    artifact = describe(chart, pulled)
    built = Recipe.of(artifact) is not None
    reason = CHART_PACKAGE_SUCCEEDED if built else CHART_PULL_SUCCEEDED
    name, values_files = (pulled.observed[f"observed_{x}"] for x in ("chart_name", "values_files"))
    message = f"{'packaged' if built else 'pulled'} '{name}' chart with version '{pulled.revision}'"
    if values_files:
        message += f" and merged values files [{' '.join(values_files)}]"
    observed = {"url": artifact.url, "observed_source_artifact_revision": source_revision}
    observed.update(pulled.observed)
    return outcome.Fetched(artifact, reason, message, reason, message, observed, pulled.verified)


def _fingerprint(source: ChartSource) -> tuple[object, ...]:
    """The parts of a source whose change enqueues its charts."""
    artifact = source.status.artifact
    if artifact and outcome.is_usable(source):
        # The source's recovery counts too, so that its charts need not wait for their backoff.
        content = artifact.revision, artifact.digest
        digests = source.metadata.annotations.get(annotations.INDEX_DIGESTS)
        return content, source.metadata.generation, not failure_of(source), digests
    return source.metadata.generation, source.status.observed_generation, failure_of(source)


def _check_pending(source: ChartSource) -> None:
    """Raises unless the source is only waiting for the first try of its spec."""
    cause = redaction.of_source(source, failure_of(source))
    if not cause and source.spec.suspend and outcome.suspended(source) == source.status:
        cause = "it is suspended"
    if cause:
        message = f"no artifact available for {source.kind} '{source.key}': {cause}"
        raise errors.SourceError(errors.NO_SOURCE_ARTIFACT, message)


def _is_up_to_date(chart: HelmChart, source_revision: str) -> bool:
    status = chart.status
    return (
        status.artifact is not None
        and is_own(status.artifact)
        and status.observed_generation == chart.metadata.generation
        and status.observed_source_artifact_revision == source_revision
        and conditions.is_true(status.conditions, conditions.READY)
        and not outcome.is_requested(chart)
    )
