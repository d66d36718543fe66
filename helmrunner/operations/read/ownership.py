"""Checks that objects belong to a release, before the server shows them with its own permissions.

A tenant can make a spec, a status or a Helm record name any object. So only the origin labels
count as proof, since a tenant cannot put them on an object that they may not write.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from helmrunner.api.resources import Key
from helmrunner.compare.unified import DiffAction, ObjectDiff
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

if TYPE_CHECKING:  # It imports all that renders, which `status` does not need.
    from helmrunner.preview.diff import ReleaseDiff

_CACHE_SECONDS = 10.0
_HIDDEN = "not shown: the live object is not labelled as this release's, and you may not read it"
_HIDDEN_HOOK = "a hook, not shown: the stored Helm release is not this HelmRelease's"


class OwnershipCheck:
    def __init__(self, cluster: Cluster, key: Key) -> None:
        self._cluster = cluster
        self._key = key
        self._proven_at: dict[ObjectId, float] = {}

    async def unproven(self, ids: Iterable[ObjectId]) -> frozenset[ObjectId]:
        """The objects to hide. Deleted ones in the release's namespace stay, for hook events."""
        found = await self._states(ids)
        return frozenset(
            id_
            for id_, state in found.items()
            if state == "foreign" or (state == "gone" and id_.namespace != self._key.namespace)
        )

    async def proven(self, ids: Iterable[ObjectId]) -> frozenset[ObjectId]:
        return frozenset(id_ for id_, state in (await self._states(ids)).items() if state == "own")

    async def _states(self, ids: Iterable[ObjectId]) -> dict[ObjectId, str]:
        unique = list(dict.fromkeys(ids))
        return dict(zip(unique, await asyncio.gather(*map(self._state, unique)), strict=True))

    async def _state(self, id_: ObjectId) -> Literal["own", "gone", "foreign"]:
        kube, now = self._cluster.kube, time.monotonic()
        if id_ in self._proven_at and now - self._proven_at[id_] < _CACHE_SECONDS:
            return "own"
        try:
            resource = await self._cluster.discovery.resource(kube, id_.api_version, id_.kind)
            if not id_.name or resource.namespaced != bool(id_.namespace):
                return "foreign"
            live = await kube.find(resource, id_.namespace, id_.name, metadata_only=True)
        except (errors.Forbidden, errors.UnknownKind):
            return "foreign"
        if live is None:
            return "gone"
        if manifest.origin_of(manifest.labels_of(live)) != self._key:
            return "foreign"
        self._proven_at[id_] = now
        return "own"


async def hide_foreign_objects(
    diff: "ReleaseDiff", cluster: Cluster, reader: KubeClient | None
) -> "ReleaseDiff":
    """Hides live objects that are not the release's, unless `reader` may get them."""
    ownership = OwnershipCheck(cluster, diff.key)
    shown = (DiffAction.CHANGE, DiffAction.PRUNE)
    live = {each.id for each in diff.objects if each.action in shown and not each.hook}
    foreign = live - await ownership.proven(live)
    if reader:
        own = Cluster(reader, cluster.discovery)
        foreign = {id_ for id_ in foreign if not await _is_readable(own, id_)}
    has_hooks = any(each.hook for each in diff.objects)
    foreign_hooks = has_hooks and not await _has_own_record(diff, ownership)

    def redacted(each: ObjectDiff) -> ObjectDiff:
        if each.hook:
            return replace(each, lines=(), note=_HIDDEN_HOOK) if foreign_hooks else each
        return replace(each, lines=(), note=_HIDDEN) if each.id in foreign else each

    hooks = {each.id for each in diff.objects if each.hook and foreign_hooks}
    diff = diff.without_details_of(foreign | hooks)
    return replace(diff, objects=tuple(map(redacted, diff.objects)))


async def _has_own_record(diff: "ReleaseDiff", ownership: OwnershipCheck) -> bool:
    """Whether the Helm record is this HelmRelease's. Another's hooks would show as removed."""
    if diff.baseline is None:
        return True
    if diff.baseline.owner:
        return diff.baseline.owner == diff.key
    return bool(await ownership.proven(diff.baseline.objects))


async def _is_readable(cluster: Cluster, id_: ObjectId) -> bool:
    try:
        resource = await cluster.discovery.resource(cluster.kube, id_.api_version, id_.kind)
        await cluster.kube.get(resource, id_.namespace, id_.name, metadata_only=True)
    except errors.KubeError:
        return False
    return True
