"""Keeps the artifact of a GitRepository, an OCIRepository or a Bucket current."""

from typing import TypeVar

from helmrunner.api.sources import Bucket, GitRepository, OCIRepository
from helmrunner.controller.context import Context
from helmrunner.controller.sources import outcome
from helmrunner.controller.sources.reconciler import SourceReconciler
from helmrunner.sources.artifacts import Artifacts, describe
from helmrunner.sources.provider import Pulled

T = TypeVar("T", bound=Bucket | GitRepository | OCIRepository)

_STORED = {
    Bucket.resource.kind: "stored artifact: revision",
    GitRepository.resource.kind: "stored artifact for revision",
    OCIRepository.resource.kind: "stored artifact for digest",
}


class ArtifactReconciler(SourceReconciler[T]):
    def __init__(self, context: Context, model: type[T], artifacts: Artifacts) -> None:
        super().__init__(context, model)
        self._artifacts = artifacts

    async def fetch(self, source: T) -> outcome.Fetched:
        return self.fetched(source, await self._artifacts.pull(source))

    def fetched(self, source: T, pulled: Pulled) -> outcome.Fetched:
        artifact = describe(source, pulled)
        message = f"{_STORED[source.kind]} '{artifact.revision}'"
        url = {} if isinstance(source, GitRepository) else {"url": artifact.url}
        return outcome.Fetched(
            artifact,
            reason=outcome.SUCCEEDED,
            message=message,
            event_reason=outcome.NEW_ARTIFACT,
            event_message=pulled.summary or message,
            verified=pulled.verified,
            observed={"observed_ignore": source.spec.ignore, **url, **pulled.observed},
        )
