"""Holding a release back until its dependencies are ready, or its dependants have gone."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from helmrunner import cel
from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.cel import threads
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.release import dependencies, holds

_BY_DEPENDENCY = "dependency"
_DELETION_GRACE_SECONDS = 3.0


class Dependencies:
    def __init__(self, context: Context, wake: Callable[[Key], None]) -> None:
        self._kube = context.kube
        self._additive = context.settings.feature_gates.additive_cel_dependency_check
        self._store = context.store(HelmRelease)
        self._store.index(_BY_DEPENDENCY, dependencies.keys_of)
        self._store.subscribe(self._changed)
        self._wake = wake
        self._waiting_for: dict[Key, set[Key]] = defaultdict(set)

    async def check(self, release: HelmRelease) -> Key | None:
        """Returns a dependency that is ready, but has a change that must not be overtaken."""
        await threads.run_for(release, lambda: _check_expressions(release))
        behind = None
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            # Before looking, so that no change falls between the look and the wait.
            self._waiting_for[key].add(release.key)
            dependency = await self._find(key)
            why_unmet = functools.partial(
                dependencies.why_unmet, release, reference, dependency, additive=self._additive
            )
            why = await threads.run_for(release, why_unmet)
            if why is None:
                if dependency and not reference.ready_expr and holds.has_pending_change(dependency):
                    behind = key
                else:
                    self._stop_waiting(release.key, key)
                continue
            if cycle := dependencies.cycle_from(release.key, self._store.get):
                why = f"{why}: dependency cycle {' -> '.join(map(str, cycle))}"
            raise Blocked("DependencyNotReady", why, until="event")
        return behind

    async def check_dependents(self, release: HelmRelease) -> None:
        """Raises `Blocked` while one that is being deleted too has yet to be uninstalled."""
        if any(not each.metadata.deletion_timestamp for each in self._dependants(release)):
            # One command deletes objects one by one, and may not have come to them yet.
            deleted = datetime.fromisoformat(release.metadata.deletion_timestamp)
            age = (datetime.now(UTC) - deleted).total_seconds()
            await asyncio.sleep(min(max(_DELETION_GRACE_SECONDS - age, 0), _DELETION_GRACE_SECONDS))
        going = sorted(each.key for each in self._dependants(release) if _is_uninstalling(each))
        for key in going:
            self._waiting_for[key].add(release.key)
        if going:
            message = (
                f"waiting for the uninstall of {', '.join(map(str, going))}, which depend(s) on it"
            )
            raise Blocked("DependantsRemain", message, until="event")

    def _dependants(self, release: HelmRelease) -> list[HelmRelease]:
        """Without the members of a cycle, which would wait for each other."""
        keys = self._store.lookup(_BY_DEPENDENCY, release.key)
        keys -= dependencies.reachable_from(release.key, self._store.get) if keys else set()
        return [found for key in keys if (found := self._store.get(key))]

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


def _check_expressions(release: HelmRelease) -> None:
    """All of them first, so that a dependency that is not ready hides no later one's fault."""
    for reference in release.spec.depends_on:
        try:
            if reference.ready_expr:
                dependencies.compile_ready_expr(reference.ready_expr)
        except cel.InvalidExpression as error:
            key = dependencies.key_of(release, reference)
            message = f"the readyExpr for dependency '{key}' is invalid: {error}"
            raise Blocked("InvalidCELExpression", message, until="change") from None


def _is_uninstalling(release: HelmRelease) -> bool:
    metadata = release.metadata
    return bool(metadata.deletion_timestamp) and meta.FINALIZER in metadata.finalizers
