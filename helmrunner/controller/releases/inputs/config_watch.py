"""Waking a release when a ConfigMap or a Secret that it refers to changes."""

import asyncio
import functools
from collections.abc import Callable, Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CONFIG_MAP, SECRET, Key
from helmrunner.controller.context import Context
from helmrunner.controller.runtime.watch_state import WatchState
from helmrunner.kube import watch

_MEANWHILE = "a change to one waits for its release's interval"
_BY_CONFIG = "config"


class ConfigWatch:
    """Watches metadata only, of the objects that match --watch-configs-label-selector."""

    def __init__(self, context: Context, wake: Callable[[Key], None]) -> None:
        self._context = context
        self._wake = wake
        self._releases = context.store(HelmRelease)
        self._early_readers: dict[str, set[Key]] = {}
        """For each kind that is still being listed, the releases that have read by now."""
        if context.settings.feature_gates.disable_config_watchers:
            return
        self._releases.index(_BY_CONFIG, _references)
        for resource in (CONFIG_MAP, SECRET):
            self._early_readers[resource.kind] = set()
            state = WatchState("referenced", resource, meanwhile=_MEANWHILE)
            context.needed_watches.append(state)
            context.exit_stack.push_async_callback(_end, asyncio.create_task(self._run(state)))

    def reading(self, key: Key) -> None:
        """The release is about to read, so even the first listing may hold news for it."""
        for readers in self._early_readers.values():
            readers.add(key)

    async def _run(self, state: WatchState) -> None:
        settings = self._context.settings
        changes = watch.follow(
            self._context.kube,
            state.resource,
            settings.watch_namespace,
            labels=settings.watch_configs_label_selector,
            metadata_only=True,
            monitor=state,
        )
        await state.deliver(changes, functools.partial(self._handle, state.resource.kind))

    def _handle(self, kind: str, change: watch.WatchEvent) -> None:
        if change.type == "SYNCED":
            del self._early_readers[kind]
        elif self._context.started:
            self._changed(kind, Key.of(change.object))

    def _changed(self, kind: str, key: Key) -> None:
        releases = self._releases.lookup(_BY_CONFIG, (kind, key))
        if kind in self._early_readers:
            releases &= self._early_readers[kind]
        for release in releases:
            self._wake(release)


def _references(release: HelmRelease) -> Iterator[tuple[str, Key]]:
    namespace, kube_config = release.metadata.namespace, release.spec.kube_config
    for reference in release.spec.values_from:
        yield reference.kind, Key(namespace, reference.name)
    if kube_config and kube_config.secret_ref:
        yield SECRET.kind, Key(namespace, kube_config.secret_ref.name)
    if kube_config and kube_config.config_map_ref:
        yield CONFIG_MAP.kind, Key(namespace, kube_config.config_map_ref.name)


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
