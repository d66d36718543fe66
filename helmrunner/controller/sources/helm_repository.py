"""Keeps a HelmRepository's index current."""

from helmrunner.api.meta import FINALIZER
from helmrunner.api.sources import HelmRepository
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.runtime.status import remove_finalizer
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.sources import urls
from helmrunner.sources.artifacts import Artifacts

_NO_STATUS = dict.fromkeys(
    ["artifact", "conditions", "lastHandledReconcileAt", "observedGeneration", "url"]
)


class HelmRepositoryReconciler(SourceReconciler[HelmRepository]):
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        super().__init__(context, HelmRepository)
        self._artifacts = artifacts

    async def _reconcile(self, source: HelmRepository, last_delay: float) -> Requeue:
        if source.spec.type != "oci" or source.metadata.deletion_timestamp:
            return await super()._reconcile(source, last_delay)
        # An OCI repository has no status. It is cleared unconditionally, because the flux CLI waits
        # until the CRD's default `observedGeneration: -1` is gone, which our model cannot see.
        async with self._writes:
            cleared = await self._context.kube.patch(
                source.resource, *source.key, {"status": _NO_STATUS}, subresource="status"
            )
        source = self._store.remember(cleared)
        if FINALIZER in source.metadata.finalizers:
            await remove_finalizer(self._context.kube, self._store, source)
        return Requeue.done()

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
