"""Where a manifest's objects are in a cluster."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from helmrunner.api.resources import Object, Resource
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.release import manifest
from helmrunner.release.manifest import ObjectId
from helmrunner.release.record import Record

_PARSE_INLINE_CHARACTERS = 16_000


@dataclass(frozen=True)
class Located:
    id: ObjectId
    """With the namespace that the object is really in, or none."""
    body: Object
    resource: Resource | None
    """None when the cluster does not serve the kind."""


async def of_record(cluster: Cluster, record: Record) -> list[Located]:
    text = record.manifest
    small = len(text) < _PARSE_INLINE_CHARACTERS
    objects = manifest.parse(text) if small else await asyncio.to_thread(manifest.parse, text)
    return await locate(cluster, objects, record.namespace)


async def locate(cluster: Cluster, objects: Iterable[Object], namespace: str) -> list[Located]:
    located = []
    for obj in objects:
        id_ = ObjectId.of(obj)
        try:
            resource = await cluster.discovery.resource(cluster.kube, id_.api_version, id_.kind)
        except errors.UnknownKind:
            resource = None
        namespaced = resource is None or resource.namespaced
        id_ = replace(id_, namespace=(id_.namespace or namespace) if namespaced else "")
        located.append(Located(id_, obj, resource))
    return located
