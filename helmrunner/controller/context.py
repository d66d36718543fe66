"""What the reconcilers are given to set themselves up with."""

import contextlib
from typing import Any, TypeVar

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import SOURCE_GROUP
from helmrunner.api.selectors import Selector
from helmrunner.controller.settings import Settings
from helmrunner.controller.store import Store
from helmrunner.controller.workers import Reconcile, Workers
from helmrunner.kube.client import KubeClient
from helmrunner.kube.events import EventRecorder

T = TypeVar("T", bound=KubeObject)


class Context:
    def __init__(
        self,
        settings: Settings,
        kube: KubeClient,
        events: EventRecorder,
        *,
        external_sources: bool = False,
    ) -> None:
        self.settings = settings
        self.kube = kube
        self.events = events
        self.external_sources = external_sources
        """Flux's source-controller reconciles the sources, and we only read them."""
        self.shard = Selector(settings.watch_label_selector)
        """Which objects are ours to reconcile."""
        self.exit_stack = contextlib.AsyncExitStack()
        """Closed once the last reconcile has ended, while `kube` and `events` still work."""
        self.started = False
        """False while the stores are being filled with what existed before this process."""
        self.stores: dict[type[KubeObject], Store[Any]] = {}
        self.all_workers: list[Workers] = []

    def store(self, model: type[T]) -> Store[T]:
        """The one store of a kind. Asking for it during set-up is what has the kind watched."""
        if model not in self.stores:
            if self.started:
                raise RuntimeError(f"the {model.resource.kind} store was not asked for in set-up")
            self.stores[model] = Store(
                model,
                self.kube,
                namespace=self.settings.watch_namespace,
                # A release may use a source of any shard.
                selector=None if model.resource.group == SOURCE_GROUP else self.shard,
            )
        return self.stores[model]

    def workers(self, name: str, reconcile: Reconcile, *, concurrency: int) -> Workers:
        """Workers that begin once every store is complete."""
        workers = Workers(name, reconcile, concurrency=concurrency, settings=self.settings)
        self.all_workers.append(workers)
        return workers
