"""Keeping a HelmRepository's index current."""

from helmrunner.api.meta import FINALIZER
from helmrunner.api.sources import HelmRepository
from helmrunner.api.sources.helmrepository import HelmRepositoryStatus
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.controller.status import remove_finalizer
from helmrunner.controller.workers import Next
from helmrunner.sources import urls
from helmrunner.sources.artifacts import Artifacts


class HelmRepositoryReconciler(SourceReconciler[HelmRepository]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, HelmRepository)
        self._artifacts = artifacts

    async def _reconcile(self, source: HelmRepository, last_delay: float) -> Next:
        if source.spec.type != "oci" or source.metadata.deletion_timestamp:
            return await super()._reconcile(source, last_delay)
        # It only holds settings for its charts, and the flux CLI expects no status of it.
        if source.status.artifact or source.status.conditions:
            await self._write(source, HelmRepositoryStatus())
        if FINALIZER in source.metadata.finalizers:
            latest = self._store.get(source.key) or source
            await remove_finalizer(self._context.kube, self._store, latest)
        return Next.done()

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
