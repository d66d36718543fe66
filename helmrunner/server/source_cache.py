"""The state of all sources, kept current by one watch of each kind that all callers share."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from typing import TypeVar

from helmrunner.api.resources import Key, ObjectRef
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.concurrency.user_limiter import UserLimiter
from helmrunner.kube import errors, watch
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read.sources import states, usage
from helmrunner.operations.read.sources.states import SourceState
from helmrunner.operations.read.sources.usage import Usage
from helmrunner.server.http.errors import HttpError
from helmrunner.server.release_cache import ReleaseCache
from helmrunner.server.watch_outage import Outage

T = TypeVar("T")
_log = logging.getLogger(__name__)
_RETRY_SECONDS = 10.0
_FIRST_LIST_SECONDS = 15.0
_USAGE_SECONDS = 1.0
"""For this long, callers share one answer to which releases use which source."""


class SourceCache:
    """Starts watching at the first call."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._sources: dict[str, dict[ObjectRef, SourceState]] = {}
        self._errors: dict[str, errors.KubeError] = {}
        """The kinds that are not watched now. What is known of them may be old, and is not used."""
        self._tried = {kind: asyncio.Event() for kind in SOURCE_KINDS}
        self._tasks: list[asyncio.Task[None]] = []
        self._usage = AsyncTTLCache[Usage](_USAGE_SECONDS)
        self._changes = 0
        self._latest: tuple[object, Usage] | None = None
        self.fetches = UserLimiter(at_once=64, per_user=4)
        """Each fetch that is waited for reads its source once a second."""
        self._views = UserLimiter(at_once=2, per_user=1)
        """Threads share one GIL, so more of them would only keep the loop waiting for it."""

    async def aclose(self) -> None:
        await cancel_and_wait(*self._tasks)

    @property
    def notes(self) -> list[str]:
        """The kinds that are left out, unless the cluster does not have them."""
        kinds_by_cause: dict[str, list[str]] = {}
        for kind, error in sorted(self._errors.items()):
            if not isinstance(error, errors.NotFound):
                cause = f": {error}" if error.transient else "; its log says why"
                kinds_by_cause.setdefault(cause, []).append(kind)
        return [f"the server cannot watch {', '.join(k)}{c}" for c, k in kinds_by_cause.items()]

    async def usage(self, releases: ReleaseCache) -> Usage:
        _ = releases.releases  # In an outage this raises at once, and names the cause.
        # An empty context keeps the first caller's request out of the tasks' log lines.
        self._tasks = self._tasks or [
            asyncio.create_task(self._follow(kind), context=contextvars.Context())
            for kind in SOURCE_KINDS
        ]
        try:
            async with asyncio.timeout(_FIRST_LIST_SECONDS):
                for tried in self._tried.values():
                    await tried.wait()
        except TimeoutError:
            raise HttpError(
                503, "the cluster's API server has not listed the sources yet"
            ) from None
        return await self._usage.get((), lambda: self._work_out(releases))

    async def in_thread(self, user: str, work: Callable[[], T]) -> T:
        """Runs work that grows with the number of sources or releases."""
        async with self._views.take(user):
            return await asyncio.to_thread(work)

    async def _work_out(self, releases: ReleaseCache) -> Usage:
        """Reuses the last answer while no source and no release has changed."""
        version = self._changes, releases.changed
        if self._latest is None or self._latest[0] != version:
            known: dict[ObjectRef, SourceState] = {}
            for kind in self._sources:
                known |= {} if kind in self._errors else self._sources[kind]
            summaries = list(releases.releases.values())
            found = await asyncio.to_thread(usage.of, known, summaries, self._absent)
            self._latest = version, found
            return found
        return self._latest[1]

    def _absent(self, ref: ObjectRef) -> SourceState:
        if (error := self._errors.get(ref.kind)) is None:
            return states.missing(ref)
        if isinstance(error, errors.NotFound):
            return states.unserved(ref)
        return states.unknown(ref, "the server cannot read it")

    async def _follow(self, kind: str) -> None:
        while True:
            try:
                await self._watch(kind)
            except errors.KubeError as error:
                self._sources[kind] = {}
                self._set_error(kind, error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _set_error(self, kind: str, error: errors.KubeError | None) -> None:
        is_new = str(error) != str(self._errors.pop(kind, None))
        if error:
            self._errors[kind] = error
            if is_new and not isinstance(error, errors.NotFound):
                _log.error("cannot watch the kind %s: %s", kind, error)
        self._changes += is_new
        self._tried[kind].set()

    async def _watch(self, kind: str) -> None:
        found: dict[ObjectRef, SourceState] = {}
        outage: Outage = Outage(lambda: self._set_error(kind, outage.error))
        resource = SOURCE_KINDS[kind].resource
        async for change, obj in watch.follow(self._kube, resource, monitor=outage):
            self._changes += 1
            if change == "SYNCED":
                self._sources[kind] = found
                self._set_error(kind, outage.error)
            elif change == "DELETED":
                found.pop(ObjectRef(kind, Key.of(obj)), None)
            else:
                state = states.of_object(kind, obj)
                found[state.ref] = state
