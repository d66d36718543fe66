"""Artifacts that another controller made and serves, such as Flux's source-controller."""

import contextlib
from pathlib import Path

import tenacity

from helmrunner.api.sources import Artifact
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import cache, errors, urls
from helmrunner.sources.cache import Cache, Scope
from helmrunner.sources.http import Http

MAX_ARTIFACT_BYTES = 256 * 2**20
DEFAULT_TIMEOUT_SECONDS = 30.0
DEFAULT_RETRIES = 9
_GIVE_UP_AFTER_SECONDS = 90


class ExternalArtifacts:
    def __init__(self, files: Cache, http: Http, *, retries: int, timeout: float) -> None:
        self._files = files
        self._http = http
        self._timeout = timeout
        self._retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(errors.TransientError),
            wait=tenacity.wait_exponential(multiplier=0.25, max=2),
            stop=tenacity.stop_after_attempt(retries + 1)
            | tenacity.stop_after_delay(_GIVE_UP_AFTER_SECONDS),
            reraise=True,
        )
        self._downloads: SingleFlight[None] = SingleFlight()

    async def close(self) -> None:
        await self._downloads.cancel()

    def open(
        self, namespace: str, artifact: Artifact
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        # Each source has a URL of its own, so a namespace's sources share by digest instead.
        scope = Scope.of("external", namespace, urls.origin(artifact.url))

        async def restore() -> None:
            key = (scope, artifact.digest)
            retrying = self._retrying.copy()
            try:
                await self._downloads.share(key, lambda: retrying(self._download, scope, artifact))
            except errors.SourceError as error:
                raise error.within("failed to download the artifact") from error

        return self._files.open(scope, artifact.digest, restore)

    async def _download(self, scope: Scope, artifact: Artifact) -> None:
        if await self._files.stored(scope, artifact.digest):
            return
        with self._files.incoming() as path:
            await self._http.download(
                artifact.url, path, max_bytes=MAX_ARTIFACT_BYTES, timeout=self._timeout
            )
            await cache.measure(path, expected=artifact.digest)
            await self._files.keep(scope, path, artifact.digest)
