"""Enqueues a release when a ConfigMap or a Secret that it refers to changes."""

import functools
from collections.abc import Callable, Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, SECRET, Key, ObjectRef
from helmrunner.controller.context import Context
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch

_MEANWHILE = "a change to one waits for its release's interval"
_BY_CONFIG = "config"


class ConfigWatch:
    """Watches metadata only, of the objects that match --watch-configs-label-selector."""

    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._context = context
        self._enqueue = enqueue
        self._releases = context.store(HelmRelease)
        self._early_readers: dict[str, set[Key]] = {}
        """For each kind that is still being listed, the releases that have read their values."""

    def subscribe(self) -> None:
        """Starts the watches. Call it during set-up."""
        context, settings = self._context, self._context.settings
        if settings.feature_gates.disable_config_watchers:
            return
        labels = settings.watch_configs_label_selector
        self._releases.index(_BY_CONFIG, _references)
        for resource in (CONFIG_MAP, SECRET):
            self._early_readers[resource.kind] = set()
            state = WatchState("referenced", resource, meanwhile=_MEANWHILE)
            context.needed_watches.append(state)
            handle = functools.partial(self._handle, resource.kind)
            context.watches.start(state, handle, context.kube, settings.watch_namespace, labels)

    def reading(self, key: Key) -> None:
        """Notes that a release reads its values now, so the first list may show a later change."""
        for readers in self._early_readers.values():
            readers.add(key)

    def _handle(self, kind: str, event: watch.WatchEvent) -> None:
        if event.type == "SYNCED":
            del self._early_readers[kind]
        elif self._context.started:
            releases = self._releases.lookup(_BY_CONFIG, ObjectRef(kind, Key.of(event.object)))
            for release in releases & self._early_readers.get(kind, releases):
                self._enqueue(release)


def _references(release: HelmRelease) -> Iterator[ObjectRef]:
    namespace, kube_config = release.metadata.namespace, release.spec.kube_config
    for reference in release.spec.values_from:
        yield ObjectRef(reference.kind, Key(namespace, reference.name))
    if kube_config and kube_config.secret_ref:
        yield ObjectRef(SECRET.kind, Key(namespace, kube_config.secret_ref.name))
    if kube_config and kube_config.config_map_ref:
        yield ObjectRef(CONFIG_MAP.kind, Key(namespace, kube_config.config_map_ref.name))
