"""Applies and prunes plain objects, as kustomize-controller would."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from helmrunner.api.kustomization import KUSTOMIZATION, Kustomization
from helmrunner.api.resources import CRD, NAMESPACE, Key, Object, Resource
from helmrunner.errors import InputError
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.release import requests
from helmrunner.release.objects import immutability, manifest, rejection
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.sandbox.check import adapt, kinds

_FORCE = f"{KUSTOMIZATION.group}/force"
_RANKS = {NAMESPACE.kind: 0, CRD.kind: 1, "Pod": 3}
_DELETION_SECONDS, _POLL_SECONDS = 15, 0.05


def in_order(ids: Iterable[ObjectId]) -> list[ObjectId]:
    """Each after those that the API server wants to find when it admits it."""
    return sorted(ids, key=lambda id_: _RANKS.get(id_.kind, 2))


@dataclass
class Objects:
    kube: KubeClient
    discovery: Discovery = field(default_factory=Discovery)
    _namespaces: set[str] = field(default_factory=lambda: {""})

    async def create_namespaces(self, *names: str) -> None:
        """Creates the namespaces that the files assume to exist."""
        for name in set(names) - self._namespaces:
            with contextlib.suppress(errors.Conflict):
                await self.kube.create(NAMESPACE, {"metadata": {"name": name}})
            self._namespaces.add(name)

    async def apply(
        self, original: Object, by: Kustomization | None, *, dry_run: bool = False
    ) -> None:
        """Raises UnknownKind, ApiError or InputError."""
        id_, obj = ObjectId.of(original), adapt.plain(original)
        if adapt.is_the_sandboxs(id_):
            return
        resource, key = await self._locate(id_)
        if by and resource.namespaced and not id_.namespace:
            raise InputError("it has no namespace, and its Kustomization no targetNamespace")
        obj["metadata"]["namespace"] = key.namespace
        await self.create_namespaces(key.namespace)
        dry_run = dry_run or not adapt.is_stored(id_)
        try:
            await self.kube.apply(resource, obj, manager=requests.MANAGER, dry_run=dry_run)
        except errors.ApiError as error:
            marked = str(manifest.annotations_of(obj).get(_FORCE)).lower() == "enabled"
            immutable = any(map(immutability.is_cause, rejection.field_causes(error.status)))
            if not (by and (by.spec.force or marked) and immutable):
                raise
            await self.delete(obj)
            await self.kube.apply(resource, obj, manager=requests.MANAGER)
        if resource == CRD:
            await kinds.wait_until_served(self.kube, [obj])
            self.discovery.invalidate()

    async def delete(self, obj: Object) -> None:
        id_ = ObjectId.of(obj)
        if adapt.is_the_sandboxs(id_) or not adapt.is_stored(id_):
            return
        # The wait is short, since the controller of a finalizer may not run here.
        with contextlib.suppress(errors.UnknownKind, TimeoutError):
            resource, key = await self._locate(id_)
            await self.kube.delete(resource, *key)
            async with asyncio.timeout(_DELETION_SECONDS):
                while await self.kube.find(resource, *key, metadata_only=True):
                    await asyncio.sleep(_POLL_SECONDS)
        self.discovery.invalidate()

    async def find(self, id_: ObjectId) -> Object | None:
        try:
            resource, key = await self._locate(id_)
        except errors.UnknownKind:
            return None
        return await self.kube.find(resource, *key, metadata_only=True)

    async def _locate(self, id_: ObjectId) -> tuple[Resource, Key]:
        try:
            resource = await self.discovery.resource(self.kube, id_.api_version, id_.kind)
        except errors.ApiError:  # It belongs to a chart's APIService, which has no backend.
            raise errors.UnknownKind(id_.api_version, id_.kind) from None
        return resource, Key((id_.namespace or "default") if resource.namespaced else "", id_.name)
