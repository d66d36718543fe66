"""Finds the API resource and the namespace of each object in a manifest."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from helmrunner.api.resources import Object, Resource
from helmrunner.formats import yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.kube import errors
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.record import Record

_PARSE_INLINE_CHARACTERS = 16_000


@dataclass(frozen=True)
class Located:
    id: ObjectId
    """Has the release's namespace filled in, or no namespace for a cluster-scoped kind."""
    body: Object
    resource: Resource | None
    """None when the cluster does not serve the kind."""


class ManifestCache:
    """Parses each manifest once. Callers share the objects, and must not change them."""

    def __init__(self) -> None:
        self._documents: dict[str, list[Object]] = {}

    async def documents(self, text: str) -> list[Object]:
        """The manifest's documents. A `List` stays one document."""
        if text not in self._documents:
            small = len(text) < _PARSE_INLINE_CHARACTERS
            found = yaml.load_all(text) if small else await asyncio.to_thread(yaml.load_all, text)
            self._documents[text] = [document for document in found if isinstance(document, dict)]
        return self._documents[text]

    async def objects(self, text: str) -> list[Object]:
        return list(manifest.flatten(await self.documents(text)))


async def of_record(
    cluster: Cluster, record: Record, parsed: ManifestCache | None = None
) -> list[Located]:
    objects = await (parsed or ManifestCache()).objects(record.manifest)
    return await locate(cluster, objects, record.namespace)


async def locate(cluster: Cluster, objects: Iterable[Object], namespace: str) -> list[Located]:
    located = []
    # Discovery asks the server again each time that it lacks a kind.
    resources: dict[tuple[str, str], Resource | None] = {}
    for obj in objects:
        id_ = ObjectId.of(obj)
        if (kind := (id_.api_version, id_.kind)) not in resources:
            try:
                resources[kind] = await cluster.discovery.resource(cluster.kube, *kind)
            except errors.UnknownKind:
                resources[kind] = None
        resource = resources[kind]
        namespaced = resource is None or resource.namespaced
        id_ = replace(id_, namespace=(id_.namespace or namespace) if namespaced else "")
        located.append(Located(id_, obj, resource))
    return located
