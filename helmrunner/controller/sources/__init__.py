"""The reconcilers of the source kinds."""

from helmrunner.api.sources import (
    Bucket,
    ExternalArtifact,
    HelmChart,
    HelmRepository,
    OCIRepository,
)
from helmrunner.cloud.identities import Identities
from helmrunner.controller.context import Context
from helmrunner.controller.sources.artifact import ArtifactReconciler
from helmrunner.controller.sources.git_repository import GitRepositoryReconciler
from helmrunner.controller.sources.helm_chart import HelmChartReconciler
from helmrunner.controller.sources.helm_repository import HelmRepositoryReconciler
from helmrunner.controller.sources.lookup import StoreLookup
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.logins import UserLogins


async def setup(context: Context) -> Artifacts:
    settings = context.settings

    async def repositories(namespace: str) -> list[HelmRepository]:
        store = context.store(HelmRepository)
        keys = filter(lambda key: key.namespace == namespace, store.keys())
        return list(filter(None, map(store.get, keys)))

    cloud = settings.access_policy.identities(context.kube)
    artifacts = Artifacts(
        StoreLookup(context),
        settings.cache_dir,
        list_repositories=repositories,
        external_retries=settings.http_retry,
        external_timeout=settings.http_timeout,
        user_logins=settings.user_logins and UserLogins(),
        cloud=Identities.of_user(None) if settings.user_logins else cloud,
    )
    context.exit_stack.push_async_callback(artifacts.close)
    context.store(HelmChart)
    context.store(OCIRepository)
    if settings.feature_gates.external_artifact:  # Older Flux installations lack its CRD.
        context.store(ExternalArtifact)
    if not context.external_sources:
        HelmRepositoryReconciler(context, artifacts)
        HelmChartReconciler(context, artifacts)
        ArtifactReconciler(context, Bucket, artifacts)
        GitRepositoryReconciler(context, artifacts)
        ArtifactReconciler(context, OCIRepository, artifacts)
    return artifacts
