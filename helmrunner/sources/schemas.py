"""Fetches the schemas that `--allow-schema-urls` lets a chart refer to."""

import functools
import time
from collections.abc import Iterable

from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.errors import ExpectedError
from helmrunner.release.projects import patterns
from helmrunner.sources import errors, urls
from helmrunner.sources.http import Http

FRESH_SECONDS = 600.0
_MAX_BYTES = 4 * 2**20
_CACHE_BYTES = 32 * 2**20
_TIMEOUT_SECONDS = 15


class AllowedSchemas:
    """Keeps each schema in memory, and goes on using it while its server is down."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self._patterns = tuple(allowed)
        self._http = Http()
        self._kept: LRU[tuple[float, bytes]] = LRU(_CACHE_BYTES)
        self._downloads: SingleFlight[bytes] = SingleFlight()

    async def close(self) -> None:
        await self._downloads.cancel()
        await self._http.close()

    def allows(self, url: str) -> bool:
        return any(patterns.matches_url(each, url) for each in self._patterns)

    async def fetch(self, url: str) -> bytes:
        kept = self._kept.get(url)
        if kept and time.monotonic() - kept[0] < FRESH_SECONDS:
            return kept[1]
        return await self._downloads.share(url, functools.partial(self._download, url))

    async def _download(self, url: str) -> bytes:
        read = functools.partial(self._http.read, max_bytes=_MAX_BYTES, timeout=_TIMEOUT_SECONDS)
        try:
            body = (await read(url, permit=self._permit)).body
        except errors.SourceError as error:
            if not (isinstance(error, errors.TransientError) and (kept := self._kept.get(url))):
                raise ExpectedError(str(error)) from None
            body = kept[1]
        self._kept.put(url, (time.monotonic(), body), weight=len(body) + len(url))
        return body

    def _permit(self, url: str) -> None:
        if not self.allows(url):
            raise urls.refused(url, "a redirect leads there, and --allow-schema-urls lacks it")
