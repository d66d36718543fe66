"""Where the lists of versions come from."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

from helmrunner.api.resources import Key
from helmrunner.api.sources import GitRepository, HelmRepository
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.sources import errors
from helmrunner.sources.artifacts import Artifacts
from helmrunner.sources.git import references
from helmrunner.sources.helm_repository.index import Index
from helmrunner.sources.lookup import LayeredLookup, Lookup, S, StaticLookup
from helmrunner.sources.oci import charts
from helmrunner.sources.oci.registry import RemoteRepository
from helmrunner.sources.provider import timeout_of
from helmrunner.sources.versions import tag_lists
from helmrunner.sources.versions.selection import Selection
from helmrunner.sources.versions.tag_lists import TagList

T = TypeVar("T")

_AT_ONCE = 64
_AT_ONCE_PER_HOST = 8


class Listings(Protocol):
    """All methods raise SourceError."""

    async def index(self, repository: HelmRepository) -> Index: ...

    async def tags(self, selection: Selection) -> TagList: ...

    async def is_deprecated(self, selection: Selection, tag: str) -> bool | None:
        """What the chart at that tag says of itself. None if it says nothing, or is not read."""

    async def chosen_tag(self, source: GitRepository) -> str:
        """Of tags that differ in build metadata alone, the one that the controller takes."""


class Answers:
    """Asks each question once. A failure is kept too, so a source that is down costs one wait."""

    def __init__(self) -> None:
        self._known = AsyncTTLCache[Any](math.inf)

    async def get(self, question: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        async def answer() -> T | errors.SourceError:
            try:
                return await ask()
            except errors.SourceError as error:
                return error

        found = await self._known.get(question, answer)
        if isinstance(found, errors.SourceError):
            raise found.with_traceback(None)
        return cast(T, found)


class ReadOnce(LayeredLookup):
    """Reads each source object once, however many releases name it."""

    def __init__(self, lookup: Lookup) -> None:
        super().__init__(lookup, StaticLookup(()))
        self._answers = Answers()

    async def source(self, model: type[S], key: Key) -> S | None:
        return await self._answers.get((model, key), lambda: self._first.source(model, key))


class _Host:
    """Limits the requests to one host, and gives it up once a whole round has timed out."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(_AT_ONCE_PER_HOST)
        self._timeouts: list[float] = []
        """Those that have run out since its last answer."""

    async def ask(self, ask: Callable[[], Awaitable[T]], timeout: float) -> T:
        # One source's short timeout says nothing about a source that would wait longer.
        if sum(each >= timeout for each in self._timeouts) >= _AT_ONCE_PER_HOST:
            raise errors.failed("its host was not asked again after several requests timed out")
        now = asyncio.get_running_loop().time
        end = now() + timeout
        try:
            return await ask()
        finally:
            self._timeouts = [*self._timeouts, timeout] if now() >= end else []


@dataclass
class OriginListings:
    """Asks the origins now, each of them once."""

    artifacts: Artifacts
    answers: Answers = field(default_factory=Answers)
    seconds: float | None = None
    """The time for all questions together, whatever the sources' own timeouts are."""

    def __post_init__(self) -> None:
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._end = self.seconds and asyncio.get_running_loop().time() + self.seconds

    async def index(self, repository: HelmRepository) -> Index:
        current = self.artifacts.repositories.current_index
        return await self._once(repository, "", "index", lambda: current(repository))

    async def tags(self, selection: Selection) -> TagList:
        source, chart = selection.source, selection.chart
        return await self._once(source, chart, "tags", lambda: list_tags(self.artifacts, selection))

    async def is_deprecated(self, selection: Selection, tag: str) -> bool | None:
        source, chart = selection.source, selection.chart
        return await self._once(
            source, chart, (chart, tag), lambda: is_deprecated(self.artifacts, selection, tag)
        )

    async def chosen_tag(self, source: GitRepository) -> str:
        resolve = self.artifacts.git.resolve
        return (await self._once(source, "", repr(source.spec.ref), lambda: resolve(source))).label

    async def _once(
        self, source: tag_lists.Tagged, chart: str, what: Hashable, ask: Callable[[], Awaitable[T]]
    ) -> T:
        async def in_turn() -> T:
            # The limit is by host, so that one that does not answer delays no other.
            host = self._hosts[source.spec.url.partition("//")[2].partition("/")[0]]
            try:
                async with asyncio.timeout_at(self._end), host.slots, self._slots:
                    return await host.ask(ask, timeout_of(source.spec.timeout))
            except TimeoutError:
                raise errors.failed("it did not answer in the time that the check has") from None

        return await self.answers.get((tag_lists.key_of(source, chart), what), in_turn)


async def list_tags(artifacts: Artifacts, selection: Selection) -> TagList:
    """An error does not name the source, since others with its URL share the answer."""
    if isinstance(selection.source, GitRepository):
        return TagList.of(await artifacts.git.tags(selection.source))
    return TagList.of(await (await _connect(artifacts, selection)).tags())


async def is_deprecated(artifacts: Artifacts, selection: Selection, tag: str) -> bool | None:
    source = selection.source
    if isinstance(source, GitRepository):
        metadata = await artifacts.git.chart_metadata(
            source, references.TAGS + tag, selection.chart
        )
    else:
        metadata = await charts.metadata_at(await _connect(artifacts, selection), tag)
    return None if metadata is None else metadata.get("deprecated") is True


async def _connect(artifacts: Artifacts, selection: Selection) -> RemoteRepository:
    source = selection.source
    assert not isinstance(source, GitRepository)
    if isinstance(source, HelmRepository):
        return await artifacts.repositories.connect(source, selection.chart)
    return await artifacts.oci.connect(source)
