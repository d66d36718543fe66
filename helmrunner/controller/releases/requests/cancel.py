"""Cutting a running action short: on request, or because it has been overtaken by a change."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.helm.release import Release
from helmrunner.kube import errors
from helmrunner.release import annotations, requests

Overtaken = Callable[[HelmRelease], Awaitable[str | None]]
"""Given the object as it is now, says what has changed since the action began."""


@dataclass
class _Running:
    helm: Release
    overtaken: Overtaken
    looking: asyncio.Task[None] | None = None


class Interruptions:
    def __init__(self, context: Context) -> None:
        self._store = context.store(HelmRelease)
        self._cancels = context.settings.feature_gates.cancel_health_check_on_new_revision
        self._running: dict[Key, _Running] = {}

    @contextlib.contextmanager
    def allowing(self, release: HelmRelease, helm: Release, overtaken: Overtaken) -> Iterator[None]:
        running = self._running[release.key] = _Running(helm, overtaken)
        try:
            if self._store.get(release.key) is not release:
                self.reconsider(release.key)
            yield
        finally:
            del self._running[release.key]
            if running.looking:
                running.looking.cancel()

    def reconsider(self, key: Key) -> None:
        """For whenever something that the release depends on may have changed."""
        running, release = self._running.get(key), self._store.get(key)
        if running is None or release is None:
            return
        request = None
        with contextlib.suppress(ValueError):
            request = requests.open_request_of(release)
        if request and request.operation == "terminate":
            running.helm.terminate(f"terminated by {request.by or 'request'}")
        elif request and request.operation == "rollback":
            running.helm.end_wait("the wait was ended for a rollback")
        elif self._cancels and not release.spec.suspend:
            if running.looking:
                running.looking.cancel()
            running.looking = asyncio.create_task(self._look(running, release))

    async def _look(self, running: _Running, release: HelmRelease) -> None:
        if release.metadata.deletion_timestamp:
            return running.helm.end_wait("the HelmRelease was deleted")
        # What cannot be released is no reason to give up what may yet succeed.
        with contextlib.suppress(Blocked, errors.KubeError, annotations.InvalidAnnotation):
            annotations.check(release)
            if change := await running.overtaken(release):
                running.helm.end_wait(f"the wait was ended because {change}")
        return None
