"""Blocks a release until its dependencies are ready, and a deletion until dependants are gone."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from helmrunner import cel
from helmrunner.api import meta, reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.cel import threads
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.release import dependencies, holds

_BY_DEPENDENCY = "dependency"
_DELETION_GRACE_SECONDS = 3.0


class Dependencies:
    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._kube = context.kube
        self._additive = context.settings.feature_gates.additive_cel_dependency_check
        self._store = context.store(HelmRelease)
        self._enqueue = enqueue
        self._waiting_for: dict[Key, set[Key]] = defaultdict(set)

    def subscribe(self) -> None:
        self._store.index(_BY_DEPENDENCY, dependencies.keys_of)
        self._store.subscribe(self._changed)

    async def check(self, release: HelmRelease) -> Key | None:
        """Raises `Blocked` while a dependency is not ready.

        Returns one that is ready but has a pending change, which must be released first.
        """
        await threads.run_for(release, lambda: _check_expressions(release))
        behind = None
        for reference in release.spec.depends_on:
            key = dependencies.key_of(release, reference)
            # The release is registered before the read, so that no change is missed.
            self._waiting_for[key].add(release.key)
            dependency = await self._find(key)
            why_unmet = functools.partial(
                dependencies.why_unmet, release, reference, dependency, additive=self._additive
            )
            if (why := await threads.run_for(release, why_unmet)) is not None:
                if cycle := dependencies.cycle_from(release.key, self._store.get):
                    why = dependencies.with_cycle(why, cycle)
                raise Blocked(reasons.DEPENDENCY_NOT_READY, why, until="event")
            if dependency and not reference.ready_expr and holds.is_behind(dependency):
                behind = key
            else:
                self._stop_waiting(release.key, key)
        return behind

    async def check_dependents(self, release: HelmRelease) -> None:
        """Raises `Blocked` while a deleted dependant has yet to be uninstalled."""
        if any(not each.metadata.deletion_timestamp for each in self._dependants(release)):
            # kubectl deletes objects one by one, so the dependants may be deleted in a moment.
            deleted = datetime.fromisoformat(release.metadata.deletion_timestamp)
            age = (datetime.now(UTC) - deleted).total_seconds()
            await asyncio.sleep(min(max(_DELETION_GRACE_SECONDS - age, 0), _DELETION_GRACE_SECONDS))
        uninstalling = sorted(d.key for d in self._dependants(release) if _is_uninstalling(d))
        for key in uninstalling:
            self._waiting_for[key].add(release.key)
        if uninstalling:
            message = dependencies.waiting_for_dependants(uninstalling)
            raise Blocked(reasons.DEPENDANTS_REMAIN, message, until="event")

    def _dependants(self, release: HelmRelease) -> list[HelmRelease]:
        """The releases that depend on this one, except members of a cycle, which would deadlock."""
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
            self._enqueue(waiter)


def _check_expressions(release: HelmRelease) -> None:
    """Compiles every `readyExpr` first, so that an unready dependency hides no invalid one."""
    for reference in release.spec.depends_on:
        try:
            if reference.ready_expr:
                dependencies.compile_ready_expr(reference.ready_expr)
        except cel.InvalidExpression as error:
            key = dependencies.key_of(release, reference)
            message = f"the readyExpr for dependency '{key}' is invalid: {error}"
            raise Blocked(reasons.INVALID_CEL_EXPRESSION, message, until="change") from None


def _is_uninstalling(release: HelmRelease) -> bool:
    metadata = release.metadata
    return bool(metadata.deletion_timestamp) and meta.FINALIZER in metadata.finalizers
