"""The reconcile that all kinds of source share: triggers, suspend, status and events."""

import abc
import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

from helmrunner.api.meta import FINALIZER
from helmrunner.api.resources import SOURCE_GROUP, Key
from helmrunner.api.sources.common import SourceStatus
from helmrunner.concurrency.backoff import Backoff
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.context import Context
from helmrunner.controller.runtime.status import remove_finalizer, write_status
from helmrunner.controller.sources import outcome, permission
from helmrunner.formats import durations
from helmrunner.kube.errors import NotFound
from helmrunner.projects.reader import ProjectsUnreadable
from helmrunner.release import conditions
from helmrunner.sources import errors

S = TypeVar("S", bound=outcome.Fetchable)

_CONCURRENCY = 4096
"""High, because fetches mostly wait, and those for one slow server must delay no others."""
_WRITES_AT_ONCE = 8
_DEFAULT_INTERVAL = 60.0
_BY_NAMESPACE = "namespace"


class SourceReconciler(abc.ABC, Generic[S]):
    def __init__(self, context: Context, model: type[S]) -> None:
        self._context = context
        self._store = context.store(model)
        self._workers = context.workers(model.resource.kind, self._run, concurrency=_CONCURRENCY)
        self._writes = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._retry_delays: dict[Key, float] = {}
        self._store.subscribe(self._changed)
        if permission.applies(context):
            self._store.index(_BY_NAMESPACE, lambda source: [source.metadata.namespace])
            context.projects.subscribe(lambda namespace: self._enqueue_by(_BY_NAMESPACE, namespace))

    @abc.abstractmethod
    async def fetch(self, source: S) -> outcome.Fetched | None:
        """Fetches the source. None leaves its status as it is. Raises `SourceError`."""

    def _changed(self, old: S | None, new: S | None) -> None:
        if new is None or not self._is_ours(new):
            return
        if old is None or not self._is_ours(old) or _triggers(old) != _triggers(new):
            if self._context.started or not outcome.is_usable(new) or outcome.is_requested(new):
                self._workers.enqueue(new.key)
            else:
                self._workers.enqueue_periodic(new.key)

    def _enqueue_by(self, index: str, value: Hashable) -> None:
        for key in self._store.lookup(index, value):
            self._workers.enqueue(key)

    def _is_ours(self, source: S) -> bool:
        return self._context.shard.matches(source.metadata.labels)

    async def _run(self, key: Key) -> Requeue:
        source = self._store.get(key)
        last_delay = self._retry_delays.pop(key, 0.0)
        if source is None or not self._is_ours(source):
            return Requeue.done()
        try:
            return await self._reconcile(source, last_delay)
        except NotFound:
            return Requeue.done()

    async def _reconcile(self, source: S, last_delay: float) -> Requeue:
        if source.metadata.deletion_timestamp:
            # We add no finalizer, but one that Flux added would keep the object forever.
            if FINALIZER in source.metadata.finalizers:
                await remove_finalizer(self._context.kube, self._store, source)
            return Requeue.done()
        if source.spec.suspend:
            await self._write(source, outcome.suspended(source))
            return Requeue.done()
        interval = _DEFAULT_INTERVAL
        try:
            interval = _interval(source.spec.interval)
            await permission.check(self._context, source)
            fetched = await self.fetch(source)
        except ProjectsUnreadable:
            return self._retry(source, last_delay, interval)
        except errors.SourceError as error:
            if await self._write(source, outcome.failed(source, error)):
                self._context.events.record(source, error.reason, str(error), warning=True)
            if error.retryable:
                return self._retry(source, last_delay, interval)
        else:
            if fetched and await self._write(source, outcome.succeeded(source, fetched)):
                self._emit_event(source, fetched)
        return Requeue.after(interval)

    def _retry(self, source: S, last_delay: float, interval: float) -> Requeue:
        """Backs off, but never for longer than the interval."""
        settings = self._context.settings
        backoff = Backoff(settings.min_retry_delay, min(settings.max_retry_delay, interval))
        delay = self._retry_delays[source.key] = backoff.after(last_delay)
        return Requeue.after(delay)

    async def _write(self, source: S, status: SourceStatus) -> bool:
        if status == source.status:
            return False
        async with self._writes:
            await write_status(self._context.kube, self._store, source, status)
        return True

    def _emit_event(self, before: S, fetched: outcome.Fetched) -> None:
        old, new = before.status.artifact, fetched.artifact
        if old is None or (old.revision, old.digest) != (new.revision, new.digest):
            reason = fetched.event_reason
        elif conditions.is_true(before.status.conditions, outcome.FETCH_FAILED):
            reason = outcome.SUCCEEDED
        else:
            return
        details = {f"{SOURCE_GROUP}/revision": new.revision, f"{SOURCE_GROUP}/digest": new.digest}
        self._context.events.record(before, reason, fetched.event_message, annotations=details)


def _triggers(source: S) -> tuple[object, ...]:
    return source.metadata.generation, source.metadata.deletion_timestamp, source.requested_at


def _interval(text: str) -> float:
    try:
        return durations.parse(text or "0") or _DEFAULT_INTERVAL
    except ValueError as error:
        message = f"spec.interval: {error}"
        raise errors.SourceError(errors.FAILED, message, retryable=False) from None
