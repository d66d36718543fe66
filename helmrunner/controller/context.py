"""The clients, stores, watches and workers that the reconcilers share."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import HELM_RELEASE, SOURCE_GROUP, Key, ObjectRef
from helmrunner.api.selectors import Selector
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.metrics.objects import Durations, ReleaseGauges
from helmrunner.controller.runtime.store import Store
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.controller.runtime.workers import Reconcile, Workers
from helmrunner.controller.settings import Settings
from helmrunner.helm.actions import concurrency
from helmrunner.kube.client import KubeClient
from helmrunner.kube.events import EventRecorder
from helmrunner.projects.watch import ProjectWatch
from helmrunner.release.chart.outdated import Versions

T = TypeVar("T", bound=KubeObject)


@dataclass(eq=False, repr=False)
class Context:
    settings: Settings
    kube: KubeClient
    events: EventRecorder
    external_sources: bool = field(default=False, kw_only=True)
    """Flux's source-controller reconciles the sources, and we only read them."""

    def __post_init__(self) -> None:
        self.shard = Selector(self.settings.watch_label_selector)
        """Which objects are ours to reconcile."""
        self.exit_stack = contextlib.AsyncExitStack()
        """Closed once the last reconcile has ended, while `kube` and `events` still work."""
        self.projects = ProjectWatch(self.kube)
        self.exit_stack.push_async_callback(self.projects.close)
        self.watches = WatchPool()
        self.exit_stack.push_async_callback(self.watches.close)
        self.started = False
        """False while the stores are being filled with what existed before this process."""
        self.stores: dict[type[KubeObject], Store[Any]] = {}
        self.all_workers: list[Workers] = []
        self.needed_watches: list[WatchState] = []
        """Readiness waits for these besides the stores' watches, unless they are refused."""
        self.durations: list[Durations] = []
        self.release_gauges = ReleaseGauges()
        self.versions: dict[Key, Versions] = {}
        """How far each release is behind its source, once that has been worked out."""
        self.actions_running: Mapping[concurrency.State, int] = {}

    def store(self, model: type[T]) -> Store[T]:
        """The one store of a kind. Only kinds that are asked for during set-up are watched."""
        if model not in self.stores:
            if self.started:
                raise RuntimeError(f"the {model.resource.kind} store was not asked for in set-up")
            # A release may use a source of any shard.
            selector = None if model.resource.group == SOURCE_GROUP else self.shard
            namespace = self.settings.watch_namespace
            self.stores[model] = Store(model, self.kube, namespace=namespace, selector=selector)
        return self.stores[model]

    def on_change(
        self, model: type[T], of: Callable[[T], object], call: Callable[[ObjectRef, T | None], None]
    ) -> None:
        """After the start, calls with an object and its new state when `of(object)` changes."""

        def changed(old: T | None, new: T | None) -> None:
            if self.started and (obj := new or old) and (old and of(old)) != (new and of(new)):
                call(ObjectRef(model.resource.kind, obj.key), new)

        self.store(model).subscribe(changed)

    def workers(self, name: str, reconcile: Reconcile, *, concurrency: int) -> Workers:
        """Workers that begin once every store is complete.

        `name` is the kind of a store, or else names some other work on HelmReleases.
        """
        store = next((each for each in self.stores.values() if each.resource.kind == name), None)
        run = self._timed(reconcile, store) if store else reconcile
        kind = name if store else HELM_RELEASE.kind
        workers = Workers(name, run, concurrency=concurrency, settings=self.settings, kind=kind)
        self.all_workers.append(workers)
        return workers

    def _timed(self, reconcile: Reconcile, store: Store[KubeObject]) -> Reconcile:
        durations = Durations(store.resource.kind)
        self.durations.append(durations)

        def is_ours(obj: KubeObject | None) -> bool:
            return obj is not None and self.shard.matches(obj.metadata.labels)

        def changed(old: KubeObject | None, new: KubeObject | None) -> None:
            if old and not is_ours(new):
                durations.forget(old.key)

        async def timed(key: Key) -> Requeue:
            started = time.monotonic()
            try:
                return await reconcile(key)
            finally:
                if is_ours(store.get(key)):
                    durations.observe(key, time.monotonic() - started)

        store.subscribe(changed)
        return timed
