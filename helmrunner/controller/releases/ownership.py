"""Blocks a HelmRelease whose Helm release belongs to another, until that gives it up."""

from collections.abc import Callable

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.release import ownership
from helmrunner.release.target import Target

_BY_HELM_RELEASE = "helm-release"


class Ownership:
    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._kube = context.kube
        self._enqueue = enqueue
        self._store = context.store(HelmRelease)
        self._store.index(_BY_HELM_RELEASE, ownership.addresses)
        self._store.subscribe(self._changed)

    async def check(self, release: HelmRelease, target: Target, labelled: Key | None) -> None:
        """Raises if another HelmRelease owns the target. `labelled` is the last record's owner."""
        if owner := await self.other_owner(release, target, labelled):
            message = (
                f"Helm release '{target.name}' in storage namespace '{target.storage_namespace}' "
                f"belongs to HelmRelease '{owner}'; give this one another releaseName or "
                "storageNamespace"
            )
            raise Blocked(reasons.RELEASE_NAME_TAKEN, message, until="change", recheck=True)

    async def other_owner(
        self, release: HelmRelease, target: Target, labelled: Key | None
    ) -> Key | None:
        if labelled == release.key:
            return None
        named = await self._find(labelled) if labelled else None
        if named and ownership.names(named, target):
            return named.key
        keys = self._store.lookup(_BY_HELM_RELEASE, ownership.address(release, target))
        return ownership.rival_of(release, target, filter(None, map(self._store.get, keys)))

    async def _find(self, key: Key) -> HelmRelease | None:
        if found := self._store.get(key):
            return found
        raw = await self._kube.find(HELM_RELEASE, *key)  # It may be another shard's.
        return HelmRelease.parse(raw) if raw else None

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        before, now = (set(ownership.addresses(each)) if each else set() for each in (old, new))
        for given_up in before - now:
            for key in self._store.lookup(_BY_HELM_RELEASE, given_up):
                self._enqueue(key)
