"""The versions that the sources' own fetches have seen.

Only a pinned OCI tag is fetched without a list of the others. That list is asked for here, at
most once in the source's interval.
"""

import functools
import time
from collections.abc import Awaitable, Callable, Hashable

from helmrunner.api.sources import GitRepository, HelmRepository
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.controller.context import Context
from helmrunner.sources import errors
from helmrunner.sources.artifacts import Artifacts, is_own
from helmrunner.sources.helm_repository.index import Index
from helmrunner.sources.versions import listings, tag_lists
from helmrunner.sources.versions.selection import NoVersions, Selection
from helmrunner.sources.versions.tag_lists import TagList

_RETRY_METADATA_SECONDS = 3600.0


class NotFetchedYet(Exception):
    """The source's next fetch brings the list."""


class FetchedListings:
    def __init__(self, context: Context, artifacts: Artifacts) -> None:
        self._context = context
        self._artifacts = artifacts
        self._requests: SingleFlight[None] = SingleFlight()
        self._failures: LRU[tuple[float, str, str]] = LRU()
        """The time, reason and message of each request that has failed."""
        self._deprecations: LRU[tuple[bool | None]] = LRU()
        context.exit_stack.push_async_callback(self._requests.cancel)

    async def index(self, repository: HelmRepository) -> Index:
        repositories, artifact = self._artifacts.repositories, repository.status.artifact
        if artifact and not is_own(artifact):
            opener = functools.partial(self._artifacts.open, repository)
            return await repositories.index_in(repository, artifact.digest, opener)
        if found := artifact and await repositories.fetched_index(repository, artifact.digest):
            return found
        if artifact and not self._context.shard.matches(repository.metadata.labels):
            raise NoVersions(f"another shard fetches HelmRepository '{repository.key}'")
        raise NotFetchedYet

    async def tags(self, selection: Selection) -> TagList:
        source = selection.source
        # A HelmRepository of type oci is asked for each HelmChart, which is in the release's shard.
        is_ours = self._context.shard.matches(source.metadata.labels)
        if self._context.external_sources or not (is_ours or isinstance(source, HelmRepository)):
            raise NoVersions(f"another controller fetches {selection.named}, and keeps no tags")
        if selection.pinned and not isinstance(source, GitRepository):
            await self._list_if_due(selection)
        if found := self._artifacts.tag_lists.get(source, selection.chart):
            return found
        raise NotFetchedYet

    async def is_deprecated(self, selection: Selection, tag: str) -> bool | None:
        """Reads a registry's chart once for each new version. In Git that would take a clone."""
        if isinstance(selection.source, GitRepository):
            return None
        key = tag_lists.key_of(selection.source, selection.chart), tag

        async def read() -> None:
            self._deprecations.put(
                key, (await listings.is_deprecated(self._artifacts, selection, tag),)
            )

        if self._deprecations.get(key) is None:
            await self._ask(key, read, again_after=max(selection.seconds, _RETRY_METADATA_SECONDS))
        return (self._deprecations.get(key) or (None,))[0]

    async def chosen_tag(self, source: GitRepository) -> str:
        artifact = source.status.artifact
        return artifact.revision.rpartition("@")[0] if artifact else ""

    async def _list_if_due(self, selection: Selection) -> None:
        source, chart = selection.source, selection.chart
        read = functools.partial(listings.list_tags, self._artifacts, selection)
        known = self._artifacts.tag_lists.get(source, chart)
        if known is None or known.age >= selection.seconds:
            await self._ask(tag_lists.key_of(source, chart), read, again_after=selection.seconds)

    async def _ask(
        self, key: Hashable, read: Callable[[], Awaitable[object]], *, again_after: float
    ) -> None:
        """A failure stands until `again_after`, so that each release does not try for itself."""

        async def attempt() -> None:
            try:
                await read()
            except errors.SourceError as error:
                self._failures.put(key, (time.monotonic(), error.reason, str(error)))
                raise

        failure = self._failures.get(key)
        if failure and time.monotonic() - failure[0] < again_after:
            raise errors.SourceError(*failure[1:])
        await self._requests.share(key, attempt)
