"""Pruning for a release of a folder of manifests.

Helm cannot tell a removed file from a moved one or from a rollback. So it deletes no HelmRelease,
nor an object that may have moved. Those stay in the inventory, and are pruned here when it is safe.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.api.status import HelmReleaseStatus, Snapshot
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.extensions import Default, Pruner
from helmrunner.controller.releases.folders import cache, children
from helmrunner.controller.releases.folders.moves import MovedObjects
from helmrunner.controller.releases.scope import Scope
from helmrunner.formats import yaml
from helmrunner.helm import objects
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import ActionAborted, StorageError
from helmrunner.helm.storage import Storage
from helmrunner.kube import errors
from helmrunner.release import annotations, conditions, history, inventory, transitions
from helmrunner.release.chart import from_folder
from helmrunner.release.objects import keep_policy, manifest
from helmrunner.release.objects.keep_policy import Folder
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.requests import Request
from helmrunner.release.target import Target
from helmrunner.sources.manifests.content import FolderContent

_UNINSTALL_WAIT_SECONDS = 30.0


def for_chart(
    scope: Scope,
    release: HelmRelease,
    cluster: Cluster,
    content: FolderContent | None,
    sync: Request | None,
) -> Pruner:
    """The pruner for releasing a chart. `content` is set if that was made from a folder."""
    if sync and sync.keep_removed:
        return _KeepRemoved()
    return FolderPruner(scope, release, cluster, content) if content else Default()


def for_revision(
    scope: Scope, release: HelmRelease, cluster: Cluster, revision: Snapshot | None = None
) -> Pruner:
    """The pruner for uninstalling or rolling back to a revision, by default the newest."""
    known = revision or history.latest(release.status.history)
    is_folder = from_folder.is_one(known) if known else annotations.folder(release) is not None
    return FolderPruner(scope, release, cluster) if is_folder else Default()


class _KeepRemoved(Pruner):
    async def why_keep(self, live: Object) -> str:
        return "the sync was asked not to prune"


@dataclass
class _Remaining:
    """The objects that a round of pruning had to leave in the inventory."""

    uninstalling: list[Key] = field(default_factory=list)
    moving: list[str] = field(default_factory=list)
    postponed: list[str] = field(default_factory=list)


@dataclass
class FolderPruner(Pruner):
    """Prunes for one parent during one reconcile. Without `content`, no object is desired.

    Each change to the inventory is staged at once, because the cluster has already changed.
    """

    scope: Scope
    parent: HelmRelease
    cluster: Cluster
    content: FolderContent | None = None
    _moves: MovedObjects | None = None
    _finding: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)
    _before_action: HelmReleaseStatus = field(default_factory=HelmReleaseStatus)
    _remediating: bool = False

    async def why_keep(self, live: Object) -> str | None:
        id_ = ObjectId.of(live)
        if from_folder.is_child(id_):
            return ""
        protected = from_folder.needs_prune_annotation(id_)
        if self._remediating and (protected or self._predates_failure(live)):
            return "a remediation does not delete it"
        if why := keep_policy.why_folder_keeps(live, Folder.of(self.parent)):
            return why
        moves = await self._moved_objects()
        if new_parent := moves.new_parent(id_):
            return f"it is moving to HelmRelease {new_parent}"
        return moves.why_uncertain(id_)

    async def adopt(self, release: HelmRelease, storage: Storage) -> HelmRelease:
        """Adds the children in the newest record to the inventory."""
        with contextlib.suppress(StorageError, yaml.YAMLError):  # The action reports it.
            stored = await storage.last()
            if stored and stored.owner == release.key:
                ids = [each.id for each in await objects.of_record(self.cluster, stored)]
                return self.scope.stage(_with_listed(release, filter(from_folder.is_child, ids)))
        return release

    def before_action(self, release: HelmRelease, *, remediating: bool) -> None:
        self._before_action, self._remediating = release.status, remediating

    async def before_release(self, release: HelmRelease) -> HelmRelease:
        """Prunes children first: they may need an account or a namespace that Helm will remove."""
        if (desired := await self._desired()) is None:
            return release
        release, remaining = await self._prune(
            release, lambda id_: from_folder.is_child(id_) and id_.unversioned not in desired
        )
        deadline = time.monotonic() + _UNINSTALL_WAIT_SECONDS
        for key in remaining.uninstalling:
            while time.monotonic() < deadline and await self._is_uninstalling(key):
                await asyncio.sleep(0.1)
        # New children are listed before the action, so that a crash in it leaves none unlisted.
        new = (id_ for id_ in desired.values() if from_folder.is_child(id_) and id_.namespace)
        return self.scope.stage(_with_listed(release, new))

    def after_action(self, release: HelmRelease) -> HelmRelease:
        """Lists again what the action dropped. An object leaves the inventory only by pruning."""
        return _with_listed(release, inventory.objects_in(self._before_action.inventory))

    async def prune(self, release: HelmRelease) -> HelmRelease:
        """Also sets the ChildrenReady condition."""
        self.scope.services.children.watch(release.key)
        remaining = _Remaining()
        if (desired := await self._desired()) is not None:
            release, remaining = await self._prune(
                release, lambda id_: id_.unversioned not in desired
            )
        if remaining.postponed:
            self.retry_after = self.scope.services.settings.requeue_dependency
        ids = filter(from_folder.is_child, _listed(release))
        keys = [Key(id_.namespace, id_.name) for id_ in ids]
        found = {key: await self._find_child(key) for key in keys}
        return self.scope.stage(children.reported(release, found, remaining.postponed))

    async def before_deletion(self, release: HelmRelease) -> HelmRelease:
        """Deletes the children, and raises `Blocked` until all have gone or have a new parent."""
        if release.status.inventory is None and (where := Target.current(release)):
            storage = Storage(self.cluster.kube, where.storage_namespace, where.name)
            release = await self.adopt(release, storage)
        self.scope.services.children.watch(release.key)
        release, left = await self._prune(release, from_folder.is_child)
        going = [f"waiting for HelmRelease {key} to be uninstalled" for key in left.uninstalling]
        if awaited := going + left.postponed + left.moving:
            reason = reasons.CHILDREN_REMAIN if going else reasons.AWAITING_TAKEOVER
            raise Blocked(reason, conditions.listing(awaited), until="event")
        return release

    async def after_deletion(self, release: HelmRelease) -> HelmRelease:
        release, _ = await self._prune(release, lambda _: True)
        return release

    async def _prune(
        self, release: HelmRelease, unwanted: Callable[[ObjectId], bool]
    ) -> tuple[HelmRelease, _Remaining]:
        remaining = _Remaining()
        ids = filter(unwanted, _listed(release))
        if done := [id_ for id_ in ids if await self._prune_one(id_, remaining)]:
            listed = inventory.objects_in(release.status.inventory)
            kept = inventory.of(id_ for id_ in listed if id_ not in done)
            release = self.scope.stage(transitions.changed(release, inventory=kept))
        return release, remaining

    async def _prune_one(self, id_: ObjectId, remaining: _Remaining) -> bool:
        """Returns whether the object may leave the inventory."""
        kube, key = self.cluster.kube, Key(id_.namespace, id_.name)
        try:
            resource = await self.cluster.discovery.resource(kube, id_.api_version, id_.kind)
        except errors.UnknownKind:
            return True
        live = await kube.find(resource, *key) if id_.name else None
        if live is None or keep_policy.why_kept(live, None, folder=Folder.of(self.parent)):
            return True
        # The origin labels name the owner. Helm's annotations are outdated after a target change.
        if manifest.origin_of(manifest.labels_of(live)) != self.parent.key:
            return True
        is_child, moves = from_folder.is_child(id_), await self._moved_objects()
        if not live["metadata"].get("deletionTimestamp"):
            if new_parent := moves.new_parent(id_):
                remaining.moving.append(f"waiting for HelmRelease {new_parent} to take over {id_}")
                return False
            if why := moves.why_uncertain(id_) or (is_child and keep_policy.why_child_blocks(live)):
                remaining.postponed.append(f"{id_} is not pruned: {why}")
                return False
            await kube.delete(resource, *key, uid=live["metadata"]["uid"])
            self.scope.emit_event("Pruned", f"deleted {id_}")
        if is_child:
            remaining.uninstalling.append(key)
        return not is_child

    async def _desired(self) -> dict[ObjectId, ObjectId] | None:
        """The folder's objects by unversioned id. None if a patch fails, which Helm reports."""
        parent, content = self.parent, self.content
        try:
            released = (
                await self.scope.services.folders.released(parent, content) if content else []
            )
        except ActionAborted:
            return None
        return {id_.unversioned: id_ for id_ in cache.ids_of(released, parent)}

    def _predates_failure(self, live: Object) -> bool:
        """Whether the object is older than the failed revision, which then only took it over."""
        failed = history.latest(self._before_action.history)
        return failed is not None and live["metadata"]["creationTimestamp"] < failed.last_deployed

    async def _find_child(self, key: Key) -> HelmRelease | None:
        return await self.scope.services.children.find(self.parent, self.cluster, key)

    async def _is_uninstalling(self, key: Key) -> bool:
        child = await self._find_child(key)
        ready = conditions.find(child.status.conditions, conditions.READY) if child else None
        return child is not None and not (ready and ready.reason == reasons.AWAITING_TAKEOVER)

    async def _moved_objects(self) -> MovedObjects:
        async with self._finding:  # Objects are deleted several at once.
            if self._moves is None:
                self._moves = await self.scope.services.moves.find(self.parent)
        return self._moves


def _listed(parent: HelmRelease) -> list[ObjectId]:
    """The inventory without the parent itself, whose file may be in its own folder."""
    itself = None if parent.spec.kube_config else parent.key
    return [
        id_
        for id_ in inventory.objects_in(parent.status.inventory)
        if not (from_folder.is_child(id_) and (id_.namespace, id_.name) == itself)
    ]


def _with_listed(release: HelmRelease, more: Iterable[ObjectId]) -> HelmRelease:
    listed = inventory.objects_in(release.status.inventory)
    known = {id_.unversioned for id_ in listed}
    now = inventory.of([*listed, *(id_ for id_ in more if id_.unversioned not in known)])
    return transitions.changed(release, inventory=now)
