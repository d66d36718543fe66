"""Tells a render that would fail in the controller from one that fails only on this machine."""

from collections.abc import Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.cloud.errors import CloudError
from helmrunner.controller.settings import Settings
from helmrunner.errors import ExpectedError
from helmrunner.helm import error_texts
from helmrunner.helm.clusters import AccessError
from helmrunner.helm.command import HelmKilled
from helmrunner.kube import errors
from helmrunner.operations.doctor.report import RenderCheck
from helmrunner.preview.render import PreviewError
from helmrunner.release.annotations import INDEX_DIGESTS
from helmrunner.sources.errors import SourceError, VerificationError
from helmrunner.sources.schemas import AllowedSchemas

_EXTERNAL = "keep Flux's source-controller, and pass --sources=external"


class RecordingSchemas(AllowedSchemas):
    """Remembers why downloads failed, since Helm reports such a failure only as text."""

    failures: frozenset[str] = frozenset()

    async def fetch(self, url: str) -> bytes:
        try:
            return await super().fetch(url)
        except ExpectedError as error:
            self.failures |= {str(error)}
            raise


def of(
    error: PreviewError,
    release: HelmRelease,
    settings: Settings,
    schemas: RecordingSchemas,
    *,
    external: bool,
) -> RenderCheck:
    """Quotes only the preview's own message, because those of its causes are not masked."""
    why, causes = str(error), list(_causes(error))

    def first(*kinds: type[BaseException]) -> BaseException | None:
        return next((each for each in causes if isinstance(each, kinds)), None)

    if error.missing_right:
        return _of_missing_right(error.missing_right, release, settings)
    if first(errors.ExecNotAllowed) and settings.insecure_kubeconfig_exec:
        return RenderCheck("unchecked", "its kubeconfig runs a program, which doctor never does")
    if first(CloudError):
        return RenderCheck("unchecked", f"doctor cannot log in as the controller would: {why}")
    if first(HelmKilled, TimeoutError) and not first(SourceError):
        return RenderCheck("unchecked", why)
    if isinstance(source := first(SourceError), SourceError):
        unverified = isinstance(source, VerificationError) and source.revision
        certain = unverified or not source.retryable or INDEX_DIGESTS in why
        if certain and not external:
            return RenderCheck("fails", f"{why}. If Flux can fetch it, {_EXTERNAL}")
        remedy = "" if external else f". If the controller cannot either, {_EXTERNAL}"
        return RenderCheck("unchecked", f"its chart cannot be fetched from here: {why}{remedy}")
    remote = release.spec.kube_config
    if first(AccessError) and first(errors.ConfigError) and remote and remote.secret_ref:
        return RenderCheck("fails", why)
    quoted = (error_texts.UNAVAILABLE, *schemas.failures)
    if first(errors.KubeError) or any(text in why for text in quoted):
        return RenderCheck("unchecked", why)
    return RenderCheck("fails", why)


def _of_missing_right(right: str, release: HelmRelease, settings: Settings) -> RenderCheck:
    named, default = release.spec.service_account_name, settings.default_service_account
    user = f'"system:serviceaccount:{release.metadata.namespace}:{named or default}"'
    if user not in right:
        return RenderCheck("unchecked", f"a right is missing: {right}")
    remedy = "Grant that right"
    if not named:
        remedy += f", set spec.serviceAccountName, or change --default-service-account={default}"
    return RenderCheck("fails", f"{right}. {remedy}")


def _causes(error: BaseException) -> Iterator[BaseException]:
    while cause := error.__cause__ or error.__context__:
        yield (error := cause)
