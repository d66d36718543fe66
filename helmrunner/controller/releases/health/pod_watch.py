"""Waking a release when a Pod of one of its unsettled workloads changes.

A Pod goes from starting to crashing without any change to its workload's status.
"""

import asyncio
import contextvars
from collections.abc import Callable, Mapping

from helmrunner.api import resources
from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects.manifest import ObjectId

_Place = tuple[int, str, str]
"""A cluster's config by its identity, the impersonated user and a namespace."""


class _NamespaceWatch:
    def __init__(
        self, kube: KubeClient, namespace: str, tell: Callable[[Key, ObjectId], None]
    ) -> None:
        self.selectors: dict[tuple[Key, ObjectId], Selector] = {}
        self.state = WatchState(
            "released", resources.POD, meanwhile="they are polled", on_failure=self._tell_all
        )
        self.task = asyncio.create_task(self._run(kube, namespace), context=contextvars.Context())
        self._tell = tell

    async def _run(self, kube: KubeClient, namespace: str) -> None:
        # The release's own client may be closed before we are done.
        async with KubeClient(kube.config) as own:
            changes = watch.follow(
                own.impersonating(kube.user),
                resources.POD,
                namespace,
                metadata_only=True,
                monitor=self.state,
            )
            await self.state.deliver(changes, self._handle)

    def _handle(self, change: watch.WatchEvent) -> None:
        labels = change.object.get("metadata", {}).get("labels")
        for workload, selector in self.selectors.items():
            # The end of a list has no labels, nor has a Pod that vanished during a gap.
            if selector.matches(labels) if labels else change.type in ("SYNCED", "DELETED"):
                self._tell(*workload)

    def _tell_all(self) -> None:
        """A failed watch is tried again within 30 s, so this is the poll that replaces it."""
        for workload in self.selectors:
            self._tell(*workload)


class PodWatch:
    """One metadata watch per identity and namespace, only while a workload there needs it."""

    def __init__(self, tell: Callable[[Key, ObjectId], None]) -> None:
        self._tell = tell
        self._watches: dict[_Place, _NamespaceWatch] = {}
        self._followed: dict[Key, dict[ObjectId, tuple[_Place, str]]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    def follow(self, release: Key, kube: KubeClient, selectors: Mapping[ObjectId, str]) -> None:
        """Replaces the release's workloads. `selectors` has the label selector of each."""
        wanted = {
            id_: ((id(kube.config), kube.user, id_.namespace), text)
            for id_, text in selectors.items()
        }
        before = self._followed.pop(release, {})
        if wanted:
            self._followed[release] = wanted
        for id_, (place, text) in wanted.items() - before.items():
            if place in self._watches:
                self._tell(release, id_)  # A Pod may have changed since it was read.
            else:
                self._watches[place] = _NamespaceWatch(kube, id_.namespace, self._tell)
            self._watches[place].selectors[release, id_] = Selector(text)
        for id_, (place, _) in before.items():
            if id_ not in wanted or wanted[id_][0] != place:
                self._drop(place, release, id_)

    def forget(self, release: Key) -> None:
        for id_, (place, _) in self._followed.pop(release, {}).items():
            self._drop(place, release, id_)

    async def close(self) -> None:
        for release in list(self._followed):
            self.forget(release)
        await asyncio.gather(*self._ending, return_exceptions=True)

    def _drop(self, place: _Place, release: Key, workload: ObjectId) -> None:
        selectors = self._watches[place].selectors
        del selectors[release, workload]
        if not selectors:
            task = self._watches.pop(place).task
            task.cancel()
            self._ending.add(task)
            task.add_done_callback(self._ending.discard)
