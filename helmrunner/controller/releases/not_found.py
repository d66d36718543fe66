"""Cancels the reconcile of a HelmRelease that no longer exists."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.kube import errors

_RETRY_SECONDS = 2


class ObjectGone(Exception):
    """The HelmRelease was deleted. An object that has its name now is a new one."""


@dataclass
class _Running:
    release: HelmRelease
    abort: asyncio.Timeout
    checking: asyncio.Task[None] | None = None

    def end(self) -> None:
        if not self.abort.expired():
            self.abort.reschedule(0)


class NotFoundWatch:
    def __init__(self, context: Context) -> None:
        self._kube = context.kube
        self._running: dict[Key, _Running] = {}
        context.store(HelmRelease).subscribe(self._changed)

    @contextlib.asynccontextmanager
    async def watching(self, release: HelmRelease) -> AsyncIterator[None]:
        """Cancels the block, Helm included, and raises `ObjectGone` once the object has gone."""
        abort = asyncio.timeout(None)
        running = self._running[release.key] = _Running(release, abort)
        try:
            async with abort:
                yield
        except TimeoutError:
            if not abort.expired():
                raise
            raise ObjectGone from None
        finally:
            del self._running[release.key]
            if running.checking:
                running.checking.cancel()

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        changed = new or old
        running = self._running.get(changed.key) if changed else None
        if running is None:
            return
        metadata = running.release.metadata
        if new and new.metadata.uid != metadata.uid:
            running.end()
        # The uninstall of a deleted object goes on, unless a new object takes its name.
        elif new is None and not metadata.deletion_timestamp and running.checking is None:
            running.checking = asyncio.create_task(self._check(running))

    async def _check(self, running: _Running) -> None:
        """Asks the API server, because an object also leaves the store when its shard changes."""
        key, uid = running.release.key, running.release.metadata.uid
        while True:
            with contextlib.suppress(errors.KubeError):
                live = await self._kube.find(HELM_RELEASE, *key, metadata_only=True)
                if live is None or live["metadata"]["uid"] != uid:
                    return running.end()
            await asyncio.sleep(_RETRY_SECONDS)
