"""The list-and-watch loop, which survives dropped connections and expired watches."""

import asyncio
import functools
import itertools
import logging
import time
from collections.abc import AsyncIterator
from typing import Any, Literal, NamedTuple, Protocol

from helmrunner.api.resources import Key, Object, Resource
from helmrunner.concurrency.backoff import Backoff
from helmrunner.kube import errors, retry_after
from helmrunner.kube.client import KubeClient

_log = logging.getLogger(__name__)

WATCH_SECONDS = 60
"""The server ends each watch after this long, so one that goes on has stalled."""
_EVENTS_PER_ROUND = 20
_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_DELAY_IF_REFUSED = 0.2, 5.0, 30.0


class WatchEvent(NamedTuple):
    type: Literal["ADDED", "MODIFIED", "DELETED", "SYNCED"]
    object: Object


class Monitor(Protocol):
    def opened(self) -> object: ...

    def failed(self, error: errors.KubeError) -> None: ...


async def follow(
    kube: KubeClient,
    resource: Resource,
    namespace: str = "",
    *,
    labels: str = "",
    fields: str = "",
    metadata_only: bool = False,
    monitor: Monitor | None = None,
    retry: bool = True,
) -> AsyncIterator[WatchEvent]:
    """Every matching object, one SYNCED with an empty object, then every change, without end.

    What changed during a gap is reported afterwards; an object that vanished in one comes as
    DELETED with only its name. Permanent errors, such as Forbidden, are raised, unless there is a
    `monitor`: that is told of every error, and nothing ends the watch. Without `retry`, every
    error is raised, so there is no gap.
    """
    scope: dict[str, Any] = {"labels": labels, "fields": fields, "metadata_only": metadata_only}
    on_open = monitor.opened if monitor else lambda: None
    seen: dict[tuple[str, str], str] = {}
    version: str | None = None
    synced = False
    delay = 0.0
    received = itertools.count(1)

    async def let_others_run() -> None:
        """A page or a burst arrives whole, so nothing else makes its reader leave the loop."""
        if next(received) % _EVENTS_PER_ROUND == 0:
            await asyncio.sleep(0)

    while True:
        began = time.monotonic()
        try:
            if version is None:
                missing = set(seen)
                latest = ""
                async for page in kube.pages(resource, namespace, **scope):
                    latest = page.resource_version
                    for obj in page.items:
                        await let_others_run()
                        key, current = _name_of(obj), obj["metadata"]["resourceVersion"]
                        missing.discard(key)
                        previous, seen[key] = seen.get(key), current
                        if previous != current:
                            yield WatchEvent("MODIFIED" if previous else "ADDED", obj)
                    page.items.clear()  # The last page would stay for as long as the watch.
                for key in missing:
                    await let_others_run()
                    del seen[key]
                    yield WatchEvent("DELETED", {"metadata": Key(*key)._asdict()})
                version = latest
                if not synced:
                    synced = True
                    yield WatchEvent("SYNCED", {})
            watch = functools.partial(kube.watch, resource, namespace, on_open=on_open, **scope)
            async for type_, obj in watch(resource_version=version, seconds=WATCH_SECONDS):
                await let_others_run()
                version, delay = obj["metadata"]["resourceVersion"], 0.0
                if type_ == "DELETED":
                    seen.pop(_name_of(obj), None)
                    yield WatchEvent("DELETED", obj)
                elif type_ != "BOOKMARK":
                    seen[_name_of(obj)] = version
                    yield WatchEvent("ADDED" if type_ == "ADDED" else "MODIFIED", obj)
        except errors.KubeError as error:
            if not retry:
                raise
            code = error.code if isinstance(error, errors.ApiError) else 0
            expired, stalled = code == 410, time.monotonic() - began > WATCH_SECONDS
            # List again if the server lacks our version, or if another watch may stall as well.
            if expired or code == 504 or stalled:
                version = None
            transient = expired or error.transient
            if monitor is None and not transient and not (synced and code == 401):
                raise
            if monitor and not expired:
                monitor.failed(error)
            _log.debug("watch of %s interrupted: %s", resource.plural, error)
            longest = _LONGEST_DELAY if transient else _LONGEST_DELAY_IF_REFUSED
            delay = Backoff(_FIRST_DELAY, longest).after(delay)
            asked = error.retry_after if isinstance(error, errors.ApiError) else None
            await asyncio.sleep(max(delay, min(asked or 0, retry_after.MAX_SECONDS)))
        else:
            # The pause prevents a busy loop when a server that is stopping ends each watch at once.
            await asyncio.sleep(_FIRST_DELAY / 4)


def _name_of(obj: Object) -> tuple[str, str]:
    """A plain tuple, since the garbage collector skips those but visits every Key."""
    namespace, name = Key.of(obj)
    return namespace, name
