"""Pruning for a release of a folder of manifests.

Helm cannot tell a removed file from a moved one or from a rollback. So it deletes no HelmRelease,
nor anything else that is in doubt. Those stay in the inventory, and are pruned here once certain.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from helmrunner.api.resources import Key, Object
from helmrunner.controller.releases.blocked import Blocked
from helmrunner.controller.releases.folders import cache, children
from helmrunner.controller.releases.folders.children import Children
from helmrunner.controller.releases.folders.moves import MovedObjects
from helmrunner.controller.releases.status_writer import StatusWriter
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
from helmrunner.sources.manifests.content import FolderContent

_PATIENCE_SECONDS = 30.0
_AWAITING_TAKEOVER = "AwaitingTakeover"


class FolderPruner:
    """One parent, during one pass. Without `content` it wants nothing."""

    def __init__(
        self,
        registry: Children,
        progress: StatusWriter,
        cluster: Cluster,
        content: FolderContent | None = None,
    ) -> None:
        self._registry = registry
        self._progress = progress
        self._cluster = cluster
        self._content = content
        self._folder = Folder.of(progress.release)
        self._claims: MovedObjects | None = None
        self._remediating = False
        self._going: list[Key] = []
        self._moving: list[str] = []
        self.held_back: list[str] = []
        """Why some objects are not pruned yet."""

    @contextlib.contextmanager
    def acting(self, *, remediating: bool) -> Iterator[None]:
        """Whatever an action makes of the inventory, nothing leaves it before it has gone."""
        before = inventory.objects_in(self._progress.release.status.inventory)
        self._remediating = remediating
        try:
            yield
        finally:
            self._list(*before)

    async def recall(self, storage: Storage) -> None:
        """Lists the children of the newest record, for a status that does not know that record."""
        with contextlib.suppress(StorageError, yaml.YAMLError):  # The action reports it.
            stored = await storage.last()
            if stored and stored.owner == self._progress.release.key:
                located = await objects.of_record(self._cluster, stored)
                self._list(*(each.id for each in located if from_folder.is_child(each.id)))

    async def why_keep(self, live: Object) -> str | None:
        id_ = ObjectId.of(live)
        if from_folder.is_child(id_):
            return ""
        if self._remediating and (
            from_folder.needs_prune_annotation(id_) or self._predates_failure(live)
        ):
            return "a remediation does not delete it"
        if why := keep_policy.why_folder_keeps(live, self._folder):
            return why
        claims = await self._others()
        if claimant := claims.claimant(id_):
            return f"it is moving to HelmRelease {claimant}"
        return claims.doubt(id_)

    async def prepare_upgrade(self) -> None:
        """A child may need the account or the namespace that the upgrade is about to remove."""
        if (wanted := await self._wanted()) is None:
            return
        await self._prune(lambda id_: from_folder.is_child(id_) and id_.unversioned not in wanted)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for key in self._going:
            while time.monotonic() < deadline and await self._is_uninstalling(key):
                await asyncio.sleep(0.1)
        # Ahead of the action, so that a crash in it leaves no child unlisted.
        self._list(*(id_ for id_ in wanted.values() if from_folder.is_child(id_) and id_.namespace))

    async def settle(self) -> None:
        """Prunes, and says in a condition how the children are."""
        parent = self._progress.release
        self._registry.listen(parent.key)
        if (wanted := await self._wanted()) is not None:
            await self._prune(lambda id_: id_.unversioned not in wanted)
        keys = [Key(id_.namespace, id_.name) for id_ in self._listed() if from_folder.is_child(id_)]
        found = {key: await self._registry.find(parent, self._cluster, key) for key in keys}
        self._progress.release = children.reported(self._progress.release, found, self.held_back)

    async def remove_children(self) -> None:
        """Raises `Blocked` until all have gone, or have a new parent."""
        self._registry.listen(self._progress.release.key)
        await self._prune(from_folder.is_child)
        going = [f"waiting for HelmRelease {key} to be uninstalled" for key in self._going]
        if awaited := going + self.held_back + self._moving:
            reason = "ChildrenRemain" if going else _AWAITING_TAKEOVER
            raise Blocked(reason, conditions.listing(awaited), until="event")

    async def remove_leftovers(self) -> None:
        await self._prune(lambda _: True)

    async def _prune(self, unwanted: Callable[[ObjectId], bool]) -> None:
        self._going, self._moving, self.held_back = [], [], []
        done = [id_ for id_ in filter(unwanted, self._listed()) if await self._prune_one(id_)]
        if done:
            listed = inventory.objects_in(self._progress.release.status.inventory)
            kept = inventory.of(id_ for id_ in listed if id_ not in done)
            self._progress.release = transitions.changed(self._progress.release, inventory=kept)

    async def _prune_one(self, id_: ObjectId) -> bool:
        """Returns whether the object is no concern of ours any more."""
        kube, key = self._cluster.kube, Key(id_.namespace, id_.name)
        try:
            resource = await self._cluster.discovery.resource(kube, id_.api_version, id_.kind)
        except errors.UnknownKind:
            return True
        live = await kube.find(resource, *key) if id_.name else None
        # The origin labels say whose it is. A change of target leaves Helm's annotations behind.
        if live is None or keep_policy.why_kept(live, None, folder=self._folder):
            return True
        if manifest.origin_of(manifest.labels_of(live)) != self._progress.release.key:
            return True
        is_child, claims = from_folder.is_child(id_), await self._others()
        if not live["metadata"].get("deletionTimestamp"):
            if claimant := claims.claimant(id_):
                self._moving.append(f"waiting for HelmRelease {claimant} to take over {id_}")
                return False
            if why := claims.doubt(id_) or (is_child and _suspension(live)):
                self.held_back.append(f"{id_} is not pruned: {why}")
                return False
            await kube.delete(resource, *key, uid=live["metadata"]["uid"])
            self._progress.event("Pruned", f"deleted {id_}")
        if is_child:
            self._going.append(key)
        return not is_child

    async def _wanted(self) -> dict[ObjectId, ObjectId] | None:
        """By their ids without version. A bad patch leaves them unknown, as the action will say."""
        release = self._progress.release
        try:
            released = self._content and await self._registry.folders.released(
                release, self._content
            )
        except ActionAborted:
            return None
        return {id_.unversioned: id_ for id_ in cache.ids_of(released or [], release)}

    def _listed(self) -> list[ObjectId]:
        """A folder may hold the file of its own HelmRelease, which is no child."""
        parent = self._progress.release
        itself = None if parent.spec.kube_config else parent.key
        return [
            id_
            for id_ in inventory.objects_in(parent.status.inventory)
            if not (from_folder.is_child(id_) and (id_.namespace, id_.name) == itself)
        ]

    def _list(self, *more: ObjectId) -> None:
        release = self._progress.release
        listed = inventory.objects_in(release.status.inventory)
        known = {id_.unversioned for id_ in listed}
        now = inventory.of([*listed, *(id_ for id_ in more if id_.unversioned not in known)])
        self._progress.release = transitions.changed(release, inventory=now)

    def _predates_failure(self, live: Object) -> bool:
        """Then the failed revision did not make it, but may have taken it over."""
        failed = history.latest(self._progress.release.status.history)
        return failed is not None and live["metadata"]["creationTimestamp"] < failed.last_deployed

    async def _is_uninstalling(self, key: Key) -> bool:
        child = await self._registry.find(self._progress.release, self._cluster, key)
        ready = conditions.find(child.status.conditions, conditions.READY) if child else None
        return child is not None and not (ready and ready.reason == _AWAITING_TAKEOVER)

    async def _others(self) -> MovedObjects:
        if self._claims is None:
            self._claims = await self._registry.claims.on(self._progress.release)
        return self._claims


def _suspension(child: Object) -> str | None:
    leaves_release = manifest.annotations_of(child).get(annotations.CASCADE) == "false"
    if child.get("spec", {}).get("suspend") and not leaves_release:
        return "it is suspended, and would leave its release behind"
    return None
