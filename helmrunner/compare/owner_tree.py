"""What a release's objects own, down to Pods. Only ownerReferences count, never labels."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from helmrunner.api import resources
from helmrunner.api.resources import Object, Resource
from helmrunner.compare import pods
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.release.objects.manifest import ObjectId

_WORKLOADS = (
    resources.POD,
    resources.JOB,
    resources.DEPLOYMENT,
    pods.REPLICA_SET,
    Resource("apps", "v1", "statefulsets", "StatefulSet"),
    Resource("apps", "v1", "daemonsets", "DaemonSet"),
)
_LISTED = {(resource.group, resource.kind) for resource in _WORKLOADS}


@dataclass(frozen=True)
class OwnerTree:
    """Objects and their children, by unversioned id."""

    live: Mapping[ObjectId, Object] = field(repr=False)
    """The workloads that exist, and their owners."""
    children: Mapping[ObjectId, list[ObjectId]]
    notes: tuple[str, ...] = ()
    """What could not be read."""

    def below(self, root: ObjectId) -> Iterator[ObjectId]:
        """The object itself, then all that it owns."""
        yield root.unversioned
        for child in self.children.get(root.unversioned, ()):
            yield from self.below(child)

    def pods(self, root: ObjectId) -> list[Object]:
        return [self.live[id_] for id_ in self.below(root) if is_pod(id_) and id_ in self.live]


def is_pod(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == ("", "Pod")


async def build(cluster: Cluster, roots: Collection[ObjectId]) -> OwnerTree:
    """Builds the tree in the namespaces of `roots`. An object appears under its nearest root."""
    notes: list[str] = []

    async def listed(resource: Resource, namespace: str) -> list[Object]:
        try:
            return await cluster.kube.list(resource, namespace)
        except errors.Forbidden:
            notes.append(f"you may not list {resource.plural} in namespace '{namespace}'")
            return []

    namespaces = sorted({id_.namespace for id_ in roots} - {""})
    lists = await asyncio.gather(*(listed(r, ns) for ns in namespaces for r in _WORKLOADS))
    live = {ObjectId.of(obj).unversioned: obj for found in lists for obj in found}
    tops = {id_.unversioned for id_ in roots}
    await _add_other_owners(cluster, live, tops)

    owned = defaultdict(list)
    for id_ in sorted(live.keys() - tops, key=str):
        for owner, uid in _owners(live[id_]):
            if owner.unversioned not in live or live[owner.unversioned]["metadata"]["uid"] == uid:
                owned[owner.unversioned].append(id_)
                # A reference does not say whether the owner has a namespace.
                owned[ObjectId(owner.group, "", owner.kind, "", owner.name)].append(id_)
    children: dict[ObjectId, list[ObjectId]] = {}
    queue, placed = sorted(tops, key=str), set(tops)
    for parent in queue:
        children[parent] = [id_ for id_ in dict.fromkeys(owned[parent]) if id_ not in placed]
        placed.update(children[parent])
        queue += children[parent]
    in_tree = {id_: live[id_] for id_ in placed & live.keys()}
    return OwnerTree(in_tree, children, tuple(sorted(notes)))


async def _add_other_owners(
    cluster: Cluster, live: dict[ObjectId, Object], tops: Collection[ObjectId]
) -> None:
    """Adds owners of other kinds, which an operator may put between an object and its Pods."""
    asked = set(tops)
    queue = [obj for id_, obj in live.items() if id_ not in tops]
    for obj in queue:
        for owner, _ in _owners(obj):
            if owner.unversioned in asked or (owner.group, owner.kind) in _LISTED:
                continue
            asked.add(owner.unversioned)
            try:
                kind = await cluster.discovery.resource(cluster.kube, owner.api_version, owner.kind)
                if kind.namespaced:
                    found = await cluster.kube.get(kind, owner.namespace, owner.name)
                    live[owner.unversioned] = found
                    queue.append(found)
            except (errors.Forbidden, errors.NotFound, errors.UnknownKind):
                continue


def _owners(obj: Object) -> Iterator[tuple[ObjectId, str]]:
    metadata = obj["metadata"]
    for each in metadata.get("ownerReferences") or []:
        group, _, version = each["apiVersion"].rpartition("/")
        owner = ObjectId(group, version, each["kind"], metadata["namespace"], each["name"])
        yield owner, each["uid"]
