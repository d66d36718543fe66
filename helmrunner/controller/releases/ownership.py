"""Which HelmRelease a Helm release belongs to, when several name it."""

from collections.abc import Callable, Hashable, Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.release.target import Target

_BY_HELM_RELEASE = "helm-release"


class Ownership:
    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._kube = context.kube
        self._enqueue = enqueue
        self._store = context.store(HelmRelease)
        self._store.index(_BY_HELM_RELEASE, _index_keys)
        self._store.subscribe(self._changed)

    async def check(self, release: HelmRelease, target: Target, labelled: Key | None) -> None:
        """Raises if another HelmRelease owns the target. `labelled` is the last record's owner."""
        if owner := await self.other_owner(release, target, labelled):
            message = (
                f"Helm release '{target.name}' in storage namespace '{target.storage_namespace}' "
                f"belongs to HelmRelease '{owner}'; give this one another releaseName or "
                "storageNamespace"
            )
            raise Blocked("ReleaseNameTaken", message, until="change", recheck=True)

    async def other_owner(
        self, release: HelmRelease, target: Target, labelled: Key | None
    ) -> Key | None:
        if labelled == release.key:
            return None
        place = target.storage_namespace, target.name
        named = await self._find(labelled) if labelled else None
        if named and place in _places(named):
            return named.key
        keys = self._store.lookup(_BY_HELM_RELEASE, (_cluster(release), *place)) - {release.key}
        others = [other for key in keys if (other := self._store.get(key))]
        first = min([release, *others], key=lambda each: _rank(each, place))
        return None if first is release else first.key

    async def _find(self, key: Key) -> HelmRelease | None:
        if found := self._store.get(key):
            return found
        raw = await self._kube.find(HELM_RELEASE, *key)  # It may be another shard's.
        return HelmRelease.parse(raw) if raw else None

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        given_up = set(_index_keys(old)) - set(_index_keys(new) if new else ()) if old else ()
        for index_key in given_up:
            for key in self._store.lookup(_BY_HELM_RELEASE, index_key):
                self._enqueue(key)


def _places(release: HelmRelease) -> set[tuple[str, str]]:
    targets = (Target.desired(release), Target.current(release))
    return {(target.storage_namespace, target.name) for target in targets if target}


def _index_keys(release: HelmRelease) -> Iterator[Hashable]:
    return ((_cluster(release), *place) for place in _places(release))


def _cluster(release: HelmRelease) -> Hashable:
    remote = release.spec.kube_config
    return (release.metadata.namespace, str(remote.dump())) if remote else None


def _rank(release: HelmRelease, place: tuple[str, str]) -> tuple[bool, str, str]:
    """Orders by who has released, then by age. In a tie, the first to label a record wins."""
    current = Target.current(release)
    has_released = current is not None and (current.storage_namespace, current.name) == place
    created = release.metadata.creation_timestamp
    return not has_released, created, str(release.key) if has_released else ""
