"""Looks up the objects that sources and releases refer to, in a cluster or in files."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import SECRET, Key, Object, Resource
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import KubeError
from helmrunner.sources import errors

S = TypeVar("S", bound=KubeObject)


class Lookup(Protocol):
    """All methods return None for an object that does not exist."""

    async def secret(self, key: Key) -> Object | None: ...

    async def source(self, model: type[S], key: Key) -> S | None: ...

    async def config(self, resource: Resource, key: Key) -> Object | None:
        """A ConfigMap or a Secret that a release refers to. A failed read is a KubeError."""


async def require(lookup: Lookup, model: type[S], key: Key) -> S:
    if source := await lookup.source(model, key):
        return source
    message = f"{model.resource.kind} '{key}' not found"
    raise errors.SourceError(errors.SOURCE_UNAVAILABLE, message, absent=True)


class ClusterLookup:
    """Reads with the client's rights, so only those who may read a source can fetch it."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube

    async def secret(self, key: Key) -> Object | None:
        with errors.wrap(KubeError, errors.AUTHENTICATION_FAILED, f"cannot read Secret '{key}'"):
            return await self._kube.find(SECRET, *key)

    async def source(self, model: type[S], key: Key) -> S | None:
        action = f"cannot read {model.resource.kind} '{key}'"
        with errors.wrap(KubeError, errors.SOURCE_UNAVAILABLE, action):
            found = await self._kube.find(model.resource, *key)
        return model.parse(found) if found else None

    async def config(self, resource: Resource, key: Key) -> Object | None:
        return await self._kube.find(resource, *key)


class StaticLookup:
    """Objects read from files."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._objects = {(obj["kind"], Key.of(obj)): obj for obj in objects}

    async def secret(self, key: Key) -> Object | None:
        return self._objects.get((SECRET.kind, key))

    async def source(self, model: type[S], key: Key) -> S | None:
        found = self._objects.get((model.resource.kind, key))
        return model.parse(found) if found else None

    async def config(self, resource: Resource, key: Key) -> Object | None:
        return self._objects.get((resource.kind, key))


class LayeredLookup:
    """Asks `first`, and `second` for what that does not have."""

    def __init__(self, first: Lookup, second: Lookup) -> None:
        self._first = first
        self._second = second

    async def secret(self, key: Key) -> Object | None:
        return await self._first.secret(key) or await self._second.secret(key)

    async def source(self, model: type[S], key: Key) -> S | None:
        return await self._first.source(model, key) or await self._second.source(model, key)

    async def config(self, resource: Resource, key: Key) -> Object | None:
        return await self._first.config(resource, key) or await self._second.config(resource, key)


def asks_cluster(lookup: Lookup) -> bool:
    if isinstance(lookup, LayeredLookup):
        return asks_cluster(lookup._first) or asks_cluster(lookup._second)
    return isinstance(lookup, ClusterLookup)
