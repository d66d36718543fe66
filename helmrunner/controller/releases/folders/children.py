"""The HelmReleases that a folder of manifests defines, as their parent sees them."""

from collections.abc import Callable, Mapping

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.controller.context import Context
from helmrunner.helm.cluster import Cluster
from helmrunner.release import conditions, transitions
from helmrunner.release.objects import manifest

CHILDREN_READY = "ChildrenReady"


class Children:
    def __init__(self, context: Context, enqueue: Callable[[Key], None]) -> None:
        self._store = context.store(HelmRelease)
        self._store.subscribe(self._changed)
        self._enqueue = enqueue
        self._watching: set[Key] = set()

    def watch(self, parent: Key) -> None:
        """Enqueues the parent whenever the readiness of one of its children changes."""
        self._watching.add(parent)

    def forget(self, parent: Key) -> None:
        self._watching.discard(parent)

    async def find(self, parent: HelmRelease, cluster: Cluster, key: Key) -> HelmRelease | None:
        if not parent.spec.kube_config and (stored := self._store.get(key)):
            return stored
        raw = await cluster.kube.find(HELM_RELEASE, *key)
        return HelmRelease.parse(raw) if raw else None

    def _changed(self, old: HelmRelease | None, new: HelmRelease | None) -> None:
        child = old or new
        parent = manifest.origin_of(child.metadata.labels) if child else None
        if parent in self._watching and parent and _summary(old) != _summary(new):
            self._enqueue(parent)


def reported(
    parent: HelmRelease, children: Mapping[Key, HelmRelease | None], held_back: list[str]
) -> HelmRelease:
    """Sets ChildrenReady. `held_back` says why some objects are not pruned yet."""
    states = [(key, *_readiness(child)) for key, child in children.items()]
    failing = [f"{key}: {why}" for key, status, why in states if status == "False"]
    pending = [f"{key}: {why}" for key, status, why in states if status == "Unknown"]
    outcome: tuple[conditions.Status, str, str]
    if failing or held_back:
        reason = "ChildNotReady" if failing else "PruneHeld"
        outcome = "False", reason, conditions.listing(failing + held_back)
    elif pending:
        outcome = "Unknown", conditions.PROGRESSING, conditions.listing(pending)
    elif children:
        outcome = "True", "ChildrenReady", f"{len(children)} HelmRelease(s) are ready"
    else:
        return transitions.without(parent, CHILDREN_READY)
    return transitions.marked(parent, CHILDREN_READY, *outcome)


def _readiness(child: HelmRelease | None) -> tuple[conditions.Status, str]:
    if child is None:
        return "False", "it does not exist"
    ready = conditions.find(child.status.conditions, conditions.READY)
    below = conditions.find(child.status.conditions, CHILDREN_READY)
    if ready is None or (
        ready.observed_generation < child.metadata.generation and not child.spec.suspend
    ):
        return "Unknown", "it has not been reconciled yet"
    worst = below if ready.status == "True" and below else ready
    # A child's progress message would change the parent's status at each of its steps.
    return worst.status, "it is in progress" if worst.status == "Unknown" else worst.message


def _summary(child: HelmRelease | None) -> object:
    parent = child and manifest.origin_of(child.metadata.labels)
    return child and (_readiness(child), child.spec.suspend, parent)
