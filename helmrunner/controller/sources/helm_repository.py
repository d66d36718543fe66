"""Keeping a HelmRepository's index current."""

from helmrunner.api.sources import HelmRepository
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.sources import urls
from helmrunner.sources.artifacts import Artifacts


class HelmRepositoryReconciler(SourceReconciler[HelmRepository]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, HelmRepository)
        self._artifacts = artifacts

    async def fetch(self, source: HelmRepository) -> outcome.Fetched:
        artifact = await self._artifacts.fetch(source)
        origin = urls.redact(source.spec.url)
        return outcome.Fetched(
            artifact,
            reason=outcome.SUCCEEDED,
            message=f"stored artifact: revision '{artifact.revision}'",
            event_reason=outcome.NEW_ARTIFACT,
            event_message=f"stored fetched index of size {artifact.size}B from '{origin}'",
            observed={"url": artifact.url},
        )
