"""Ends a running action early, on request or because a newer change has made it outdated."""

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

WhyOutdated = Callable[[HelmRelease], Awaitable[str | None]]
"""Given the object as it is now, says what has changed since the action began."""


@dataclass
class _Running:
    helm: Release
    why_outdated: WhyOutdated | None
    handled: str
    """The id of the request that this reconcile began with. It stays open until the end."""
    checking: asyncio.Task[None] | None = None


class RunningActions:
    def __init__(self, context: Context) -> None:
        self._store = context.store(HelmRelease)
        self._cancels = context.settings.feature_gates.cancel_health_check_on_new_revision
        self._running: dict[Key, _Running] = {}
        self._changed: set[Key] = set()
        """The releases that may have changed since their inputs were read, while no action ran."""

    def forget_changes(self, key: Key) -> None:
        """Call it before the release's inputs are read, and when the release has gone."""
        self._changed.discard(key)

    @contextlib.contextmanager
    def cancellable(
        self, release: HelmRelease, helm: Release, why_outdated: WhyOutdated | None = None
    ) -> Iterator[None]:
        """Lets `reconsider` end the actions that run during the block."""
        request = _open_request(release)
        running = _Running(helm, why_outdated, request.id if request else "")
        self._running[release.key] = running
        try:
            if release.key in self._changed or self._store.get(release.key) is not release:
                self.reconsider(release.key)
            yield
        finally:
            del self._running[release.key]
            if running.checking:
                running.checking.cancel()

    def reconsider(self, key: Key) -> None:
        """Call it whenever the release, or anything that it depends on, may have changed."""
        running = self._running.get(key)
        if running is None and key in self._store:
            self._changed.add(key)
        if running is None or (release := self._store.get(key)) is None:
            return
        request = _open_request(release)
        if request and request.operation == "terminate":
            running.helm.terminate(f"terminated by {request.by or 'request'}")
        elif request and request.operation == "rollback" and request.id != running.handled:
            running.helm.end_wait("the wait was ended for a rollback")
        elif self._cancels and not release.spec.suspend:
            if running.checking:
                running.checking.cancel()
            running.checking = asyncio.create_task(self._end_if_outdated(running, release))

    async def _end_if_outdated(self, running: _Running, release: HelmRelease) -> None:
        if release.metadata.deletion_timestamp:
            return running.helm.end_wait("the HelmRelease was deleted")
        # A change that cannot be released must not end an action that may still succeed.
        with contextlib.suppress(Blocked, errors.KubeError, annotations.InvalidAnnotation):
            annotations.check(release)
            if running.why_outdated and (change := await running.why_outdated(release)):
                running.helm.end_wait(f"the wait was ended because {change}")
        return None


def _open_request(release: HelmRelease) -> requests.Request | None:
    with contextlib.suppress(ValueError):
        return requests.open_request_of(release)
    return None
