"""Watches the Pods of workloads that are not healthy yet.

Watching a workload is not enough, because its status stays the same when a starting Pod crashes.
"""

from collections.abc import Callable, Mapping

from helmrunner.api import resources
from helmrunner.api.resources import Key
from helmrunner.api.selectors import Selector
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects.manifest import ObjectId

OnChange = Callable[[Key, ObjectId], None]
"""Takes a release, and its workload of which a Pod may have changed."""
_Scope = tuple[int, str, str]
"""A cluster's config by its identity, the impersonated user and a namespace."""


class _NamespaceWatch:
    def __init__(self, on_change: OnChange) -> None:
        self.selectors: dict[tuple[Key, ObjectId], Selector] = {}
        self.state = WatchState(
            "released", resources.POD, meanwhile="they are polled", on_failure=self._poll
        )
        self._on_change = on_change

    def handle(self, event: watch.WatchEvent) -> None:
        labels = event.object.get("metadata", {}).get("labels")
        for workload, selector in self.selectors.items():
            # The end of a list has no labels, nor has a Pod that was deleted between two watches.
            if selector.matches(labels) if labels else event.type in ("SYNCED", "DELETED"):
                self._on_change(*workload)

    def _poll(self) -> None:
        """Has all Pods read again. A watch that keeps failing calls this at least every 30 s."""
        for workload in self.selectors:
            self._on_change(*workload)


class PodWatch:
    """One metadata watch per identity and namespace, only while a workload there needs it."""

    def __init__(self, pool: WatchPool, on_change: OnChange) -> None:
        self._pool = pool
        self._on_change = on_change
        self._watches: dict[_Scope, _NamespaceWatch] = {}
        self._followed: dict[Key, dict[ObjectId, tuple[_Scope, str]]] = {}

    def follow(self, release: Key, kube: KubeClient, selectors: Mapping[ObjectId, str]) -> None:
        """Replaces the release's workloads. `selectors` has the label selector of each."""
        workloads = {
            id_: ((id(kube.config), kube.user, id_.namespace), text)
            for id_, text in selectors.items()
        }
        before = self._followed.pop(release, {})
        if workloads:
            self._followed[release] = workloads
        for id_, (scope, text) in workloads.items() - before.items():
            if scope in self._watches:
                self._on_change(release, id_)  # A Pod may have changed since it was read.
            else:
                new = self._watches[scope] = _NamespaceWatch(self._on_change)
                self._pool.start(new.state, new.handle, kube.config, id_.namespace, user=kube.user)
            self._watches[scope].selectors[release, id_] = Selector(text)
        for id_, (scope, _) in before.items():
            if id_ not in workloads or workloads[id_][0] != scope:
                self._drop(scope, release, id_)

    def forget(self, release: Key) -> None:
        for id_, (scope, _) in self._followed.pop(release, {}).items():
            self._drop(scope, release, id_)

    def _drop(self, scope: _Scope, release: Key, workload: ObjectId) -> None:
        selectors = self._watches[scope].selectors
        del selectors[release, workload]
        if not selectors:
            self._pool.stop(self._watches.pop(scope).state)
