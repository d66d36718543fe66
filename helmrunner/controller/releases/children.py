"""The HelmReleases that a folder of manifests defines.

Helm never deletes one, since it cannot tell a removed file from a moved one or from a rollback.
They are pruned here, and stay in the parent's inventory until they have gone.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.controller.context import Context
from helmrunner.controller.releases.folders import Claims, Folders
from helmrunner.controller.releases.progress import Progress
from helmrunner.helm.cluster import Cluster
from helmrunner.release import (
    annotations,
    conditions,
    folder_chart,
    inventory,
    manifest,
    transitions,
)
from helmrunner.release.manifest import ObjectId

CHILDREN_READY = "ChildrenReady"
_PATIENCE_SECONDS = 30.0
_NAMED_IN_MESSAGE = 5


class Children:
    def __init__(self, context: Context, folders: Folders, wake: Callable[[Key], None]) -> None:
        self.folders = folders
        self._store = context.store(HelmRelease)
        self._store.subscribe(self._changed)
        self._wake = wake
        self._listening: set[Key] = set()

    def listen(self, parent: Key) -> None:
        self._listening.add(parent)

    def forget(self, parent: Key) -> None:
        self._listening.discard(parent)

    async def find(self, parent: HelmRelease, cluster: Cluster, key: Key) -> HelmRelease | None:
        if not parent.spec.kube_config and (stored := self._store.get(key)):
            return stored
        raw = await cluster.kube.find(HELM_RELEASE, *key)
        return HelmRelease.parse(raw) if raw else None

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        child = old or new
        parent = manifest.origin_of(child.metadata.labels) if child else None
        if parent in self._listening and parent and _summary(old) != _summary(new):
            self._wake(parent)


class Family:
    """One parent, during one pass."""

    def __init__(self, children: Children, progress: Progress, cluster: Cluster) -> None:
        self._children = children
        self._progress = progress
        self._cluster = cluster
        self._claims: Claims | None = None
        self._held_back: list[str] = []
        self._remediating = False

    @contextlib.contextmanager
    def acting(self, *, pruning: bool) -> Iterator[None]:
        """Whatever an action makes of the inventory, the children stay in it."""
        progress = self._progress
        before = progress.release.status.inventory
        self._remediating = not pruning
        try:
            yield
        finally:
            now = inventory.keeping(
                progress.release.status.inventory, before, folder_chart.is_child
            )
            progress.release = transitions.changed(progress.release, inventory=now)

    async def why_keep(self, live: Object) -> str | None:
        id_ = ObjectId.of(live)
        if folder_chart.is_child(id_):
            return ""
        if folder_chart.is_precious(id_) and self._remediating:
            return f"a remediation deletes no {id_.kind}"
        if folder_chart.is_precious(id_) and not folder_chart.may_be_pruned(live):
            return f'a {id_.kind} is pruned only with the annotation {annotations.PRUNE}: "true"'
        claimant = (await self._others()).claimant(id_)
        return f"it is moving to HelmRelease {claimant}" if claimant else None

    async def prune(self, wanted: Collection[ObjectId]) -> list[Key]:
        """Deletes the children that are not `wanted`, and returns those that are still going."""
        parent, going, gone = self._progress.release, [], []
        self._held_back = []
        for id_ in self._listed():
            key = Key(id_.namespace, id_.name)
            if id_.unversioned in wanted:
                continue
            live = await self._cluster.kube.find(HELM_RELEASE, *key)
            if live is None or not self._is_ours(live):
                gone.append(id_)
            elif (await self._others()).claimant(id_):
                continue  # It is moving, and is ours until its new parent has taken it.
            elif live["metadata"].get("deletionTimestamp"):
                going.append(key)
            elif (doubt := (await self._others()).possible_claimant(id_)) not in (None, key):
                self._held_back.append(f"{key} is not pruned while {doubt}'s folder is unreadable")
            else:
                await self._cluster.kube.delete(HELM_RELEASE, *key, uid=live["metadata"]["uid"])
                self._progress.event("ChildPruned", f"deleted HelmRelease {key}")
                going.append(key)
        if gone:
            kept = (id_ for id_ in inventory.objects_in(parent.status.inventory) if id_ not in gone)
            self._progress.release = transitions.changed(parent, inventory=inventory.of(kept))
        return going

    async def prune_ahead_of_upgrade(self, wanted: Collection[ObjectId]) -> None:
        """A child may need the account or the namespace that the upgrade is about to remove."""
        going = await self.prune(wanted)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for key in going:
            while time.monotonic() < deadline and await self._find(key):
                await asyncio.sleep(0.1)

    async def settle(self, wanted: Collection[ObjectId]) -> None:
        """Prunes, and says in a condition how the children are."""
        self._children.listen(self._progress.release.key)
        await self.prune(wanted)
        keys = [Key(id_.namespace, id_.name) for id_ in self._listed()]
        verdicts = [(key, *_verdict(await self._find(key))) for key in keys]
        failing = [f"{key}: {why}" for key, status, why in verdicts if status == "False"]
        pending = [f"{key}: {why}" for key, status, why in verdicts if status == "Unknown"]
        release = self._progress.release
        if not keys:
            self._progress.release = transitions.without(release, CHILDREN_READY)
            return
        outcome: tuple[conditions.Status, str, str]
        if troubles := failing + self._held_back:
            outcome = "False", "ChildNotReady", _listing(troubles)
        elif pending:
            outcome = "Unknown", conditions.PROGRESSING, _listing(pending)
        else:
            outcome = "True", "ChildrenReady", f"{len(keys)} HelmRelease(s) are ready"
        self._progress.release = transitions.marked(release, CHILDREN_READY, *outcome)

    async def remove_all(self) -> str | None:
        """Says what is still awaited, if anything is."""
        self._children.listen(self._progress.release.key)
        going = [f"waiting for HelmRelease {key} to be uninstalled" for key in await self.prune(())]
        return _listing(going + self._held_back) or None

    def _listed(self) -> list[ObjectId]:
        """A folder may hold the file of its own HelmRelease, which is no child."""
        parent = self._progress.release
        itself = None if parent.spec.kube_config else parent.key
        listed = inventory.objects_in(parent.status.inventory)
        return [i for i in listed if folder_chart.is_child(i) and (i.namespace, i.name) != itself]

    def _is_ours(self, live: Object) -> bool:
        origin = manifest.origin_of(manifest.labels_of(live))
        return origin == self._progress.release.key and not manifest.is_kept(live)

    async def _find(self, key: Key) -> HelmRelease | None:
        return await self._children.find(self._progress.release, self._cluster, key)

    async def _others(self) -> Claims:
        if self._claims is None:
            self._claims = await self._children.folders.claims(self._progress.release)
        return self._claims


def _verdict(child: HelmRelease | None) -> tuple[conditions.Status, str]:
    if child is None:
        return "False", "it does not exist"
    ready = conditions.find(child.status.conditions, conditions.READY)
    below = conditions.find(child.status.conditions, CHILDREN_READY)
    if ready is None or (
        ready.observed_generation < child.metadata.generation and not child.spec.suspend
    ):
        return "Unknown", "it has not been reconciled yet"
    worst = below if ready.status == "True" and below else ready
    # Its details would change our status at each of its steps.
    return worst.status, "it is in progress" if worst.status == "Unknown" else worst.message


def _summary(child: HelmRelease | None) -> object:
    return child and (_verdict(child), manifest.origin_of(child.metadata.labels))


def _listing(items: list[str]) -> str:
    more = len(items) - _NAMED_IN_MESSAGE
    return "; ".join(items[:_NAMED_IN_MESSAGE]) + (f"; and {more} more" if more > 0 else "")
