"""Artifacts that another controller made and serves, such as Flux's source-controller."""

from helmrunner.api.sources import Artifact
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.retry import retry
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import cache, errors, urls
from helmrunner.sources.cache import Cache, OpenedFile, Scope
from helmrunner.sources.http import Http

MAX_ARTIFACT_BYTES = 256 * 2**20
DEFAULT_TIMEOUT_SECONDS = 30.0
DEFAULT_RETRIES = 9


class ExternalArtifacts:
    def __init__(self, files: Cache, http: Http, *, retries: int, timeout: float) -> None:
        self._files = files
        self._http = http
        self._timeout = timeout
        self._attempts = retries + 1
        self._downloads: SingleFlight[None] = SingleFlight()

    async def close(self) -> None:
        await self._downloads.cancel()

    def open(self, namespace: str, artifact: Artifact) -> OpenedFile:
        # The scope leaves out the URL's path, so that a namespace's sources share equal files.
        scope = Scope.of("external", namespace, urls.origin(artifact.url))

        async def download() -> None:
            await retry(
                lambda: self._download(scope, artifact),
                attempts=self._attempts,
                if_error=lambda error: isinstance(error, errors.TransientError),
                backoff=Backoff(0.25, 2),
                seconds=90,
            )

        async def restore() -> None:
            with errors.step("failed to download the artifact"):
                await self._downloads.share((scope, artifact.digest), download)

        return self._files.open(scope, artifact.digest, restore)

    async def _download(self, scope: Scope, artifact: Artifact) -> None:
        if await self._files.stored(scope, artifact.digest):
            return
        with self._files.incoming() as path:
            await self._http.download(
                artifact.url, path, max_bytes=MAX_ARTIFACT_BYTES, timeout=self._timeout, attempts=1
            )
            await cache.measure(path, expected=artifact.digest)
            await self._files.keep(scope, path, artifact.digest)
