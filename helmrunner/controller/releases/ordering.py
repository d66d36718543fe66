"""Holding a release back until its dependencies are ready."""

from collections import defaultdict
from collections.abc import Callable

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.release import cel, dependencies


class Ordering:
    def __init__(self, context: Context, wake: Callable[[Key], None]) -> None:
        self._kube = context.kube
        self._additive = context.settings.feature_gates.additive_cel_dependency_check
        self._store = context.store(HelmRelease)
        self._store.subscribe(self._changed)
        self._wake = wake
        self._waiting_for: dict[Key, set[Key]] = defaultdict(set)

    async def check(self, release: HelmRelease) -> None:
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            # Before looking, so that no change falls between the look and the wait.
            self._waiting_for[key].add(release.key)
            dependency = await self._find(key)
            try:
                why = dependencies.why_unmet(
                    release, reference, dependency, additive=self._additive
                )
            except cel.InvalidExpression as error:
                message = f"the readyExpr for dependency '{key}' is invalid: {error}"
                raise Blocked("InvalidCELExpression", message, until="change") from None
            if why is None:
                self._stop_waiting(release.key, key)
                continue
            if cycle := dependencies.cycle_from(release.key, self._store.get):
                why = f"{why}: dependency cycle {' -> '.join(map(str, cycle))}"
            raise Blocked("DependencyNotReady", why, until="event")

    async def _find(self, key: Key) -> HelmRelease | None:
        if found := self._store.get(key):
            return found
        raw = await self._kube.find(HELM_RELEASE, *key)  # It may be another shard's.
        return HelmRelease.parse(raw) if raw else None

    def _stop_waiting(self, waiter: Key, dependency: Key) -> None:
        self._waiting_for[dependency].discard(waiter)
        if not self._waiting_for[dependency]:
            del self._waiting_for[dependency]

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        if old and new is None:
            for key in dependencies.keys_of(old):
                self._stop_waiting(old.key, key)
        changed = new or old
        for waiter in self._waiting_for.pop(changed.key, ()) if changed else ():
            self._wake(waiter)
