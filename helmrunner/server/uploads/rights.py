"""Limits what an upload makes the server fetch to what its caller could have fetched."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import cast

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import HELM_RELEASE, HELM_REPOSITORY, SECRET, Key, Object, Resource
from helmrunner.api.sources import (
    Bucket,
    ExternalArtifact,
    GitRepository,
    HelmRepository,
    OCIRepository,
)
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.files.read import InputFiles
from helmrunner.kube import access_review
from helmrunner.kube.client import KubeClient
from helmrunner.kube.errors import Forbidden, KubeError
from helmrunner.operations.preview import run
from helmrunner.sources import artifacts, errors, urls
from helmrunner.sources.lookup import ClusterLookup, LayeredLookup, S

FETCH = "fetch"
"""Our own RBAC verb. It lets an upload name a URL, without the right to write anything."""

_Fetched = Bucket | GitRepository | HelmRepository | OCIRepository
_SAME_ADDRESS = {
    *("interval", "timeout", "suspend", "ref", "ignore", "include", "sparse_checkout", "verify"),
    *("layer_selector", "secret_ref", "cert_secret_ref", "access_from"),
}
"""Fields of a source's spec that cannot make the server connect to another address."""


class UploadPermissions:
    """The caller's permissions, from SelfSubjectAccessReviews."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._answers = AsyncTTLCache[bool](60)

    async def may_write(self, resource: Resource, key: Key) -> bool:
        if await self._may("create", resource, Key(key.namespace, "")):
            return True
        return bool(key.name) and await self._may("patch", resource, key)

    async def require_fetch(self, resource: Resource, key: Key, why: str) -> None:
        if not (await self.may_write(resource, key) or await self._may(FETCH, resource, key)):
            right = f"create or {FETCH} on {resource.plural} in namespace '{key.namespace}'"
            message = f"{why}; for the server to fetch it, you need the verb {right}"
            raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)

    async def _may(self, verb: str, resource: Resource, key: Key) -> bool:
        attributes = {"verb": verb, "group": resource.group, "resource": resource.plural}
        ask = functools.partial(access_review.allows, self._kube, attributes | key._asdict())
        return await self._answers.get((verb, resource, key), ask)


@dataclass(eq=False, repr=False)
class AuthorizedLookup:
    """Finds the uploaded objects, then those that the caller can read.

    With `credentials_only`, sources and values are the cluster's: the state before the change.
    """

    kube: KubeClient
    rights: UploadPermissions
    given: InputFiles
    revision: str = ""
    credentials_only: bool = False

    def __post_init__(self) -> None:
        self._cluster = ClusterLookup(self.kube)
        self._uploaded = self.given.lookup()
        self._files = None if self.credentials_only else self.given

    async def secret(self, key: Key) -> Object | None:
        return await LayeredLookup(self._uploaded, self._cluster).secret(key)

    async def config(self, resource: Resource, key: Key) -> Object | None:
        uploaded = await self._uploaded.config(resource, key) if self._files else None
        return uploaded or await self._cluster.config(resource, key)

    async def source(self, model: type[S], key: Key) -> S | None:
        uploaded = await self._uploaded.source(model, key) if self._files else None
        live = None
        with contextlib.suppress(*([errors.SourceError] if uploaded else [])):
            live = await self._cluster.source(model, key)
        source = uploaded or live
        if isinstance(source, ExternalArtifact):
            await self._check_external(source)
        if not isinstance(source, _Fetched):
            return source
        if why := await self._why_new(source, cast(_Fetched | None, live)):
            await self.rights.require_fetch(model.resource, key, f"{source.kind} '{key}' {why}")
        return cast(S, await self._without_private_artifact(source))

    async def repositories(self, namespace: str) -> list[HelmRepository]:
        """The HelmRepositories that a chart's dependencies may be fetched through."""
        try:
            keys = await run.repository_keys(self.kube, self._files, namespace)
        except Forbidden:
            keys = await run.repository_keys(None, self._files, namespace)
        found = []
        for key in keys:
            with contextlib.suppress(errors.SourceError):
                found.append(await self.source(HelmRepository, key))
        return [each for each in found if each]

    async def _why_new(self, source: _Fetched, live: _Fetched | None) -> str:
        if live is None:
            return "is not in the cluster, as far as you may see"
        new, old = (each.spec.model_dump(exclude=_SAME_ADDRESS) for each in (source, live))
        if new != old:
            return "is not reached as the cluster's is"
        proxy = None if isinstance(source, HelmRepository) else source.spec.proxy_secret_ref
        if proxy and await self._uploaded.config(SECRET, Key(source.key.namespace, proxy.name)):
            return "has its proxy in the files"
        if isinstance(source, GitRepository) and isinstance(live, GitRepository):
            if source.spec.provider == "github" and (app := source.spec.secret_ref):
                uploaded = await self._uploaded.config(SECRET, Key(source.key.namespace, app.name))
                if uploaded or app != live.spec.secret_ref:  # The Secret names GitHub's API.
                    return "has another GitHub App than the cluster's"
            moved = self.revision or source.spec.ref != live.spec.ref
            widened = source.spec.sparse_checkout != live.spec.sparse_checkout
            if source.spec.recurse_submodules and (moved or widened):
                return "may have other submodules at that revision"
        return ""

    async def _check_external(self, source: ExternalArtifact) -> None:
        """Requires more than reading the object, since its file is served without credentials."""
        if not await self.rights.may_write(HELM_RELEASE, Key(source.key.namespace, "")):
            why = f"ExternalArtifact '{source.key}' may hold private files"
            await self.rights.require_fetch(source.resource, source.key, why)

    async def _without_private_artifact(self, source: _Fetched) -> KubeObject:
        """Drops an artifact that Flux fetched with credentials that the caller may not read."""
        artifact = source.status.artifact
        if artifact is None or artifacts.is_own(artifact):
            return source
        if isinstance(source, GitRepository) and source.spec.provider in (None, "generic"):
            reference = source.spec.secret_ref
            secret = reference and Key(source.key.namespace, reference.name)
            with contextlib.suppress(errors.SourceError):
                if (not secret or await self._cluster.secret(secret)) and not source.spec.include:
                    return source
        return source.replace(status=source.status.replace(artifact=None))


@dataclass(eq=False, repr=False)
class DependencyUrls:
    """Lets an uploaded chart use the dependency URLs that the cluster's own releases use."""

    rights: UploadPermissions
    build: Callable[[HelmRelease], Awaitable[object]]
    """Makes the chart of a release of the cluster, and reports its URLs to `note`."""
    unbuilt: list[HelmRelease] = field(default_factory=list)
    _in_use: set[str] = field(default_factory=set)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def note(self, namespace: str, url: str) -> None:
        self._in_use.add(url)

    async def permit(self, namespace: str, url: str) -> None:
        why = f"no chart or HelmRepository in the cluster uses {urls.redact(url)}"
        try:
            await self.rights.require_fetch(HELM_REPOSITORY, Key(namespace, ""), why)
        except errors.SourceError:
            async with self._lock:
                while url not in self._in_use and self.unbuilt:
                    with contextlib.suppress(errors.SourceError, KubeError):
                        await self.build(self.unbuilt.pop())
            if url not in self._in_use:
                raise
