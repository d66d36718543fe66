"""Authorizes callers, by SubjectAccessReview."""

import asyncio
import enum
from collections.abc import Collection

from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import access_review, errors
from helmrunner.kube.client import KubeClient
from helmrunner.server.auth.authentication import User
from helmrunner.server.http.errors import HttpError

EVERYWHERE = Key("", "")

_CONCURRENCY = 8


class Permission(enum.Enum):
    """A verb on HelmReleases, or on a subresource of them that only RBAC knows."""

    GET = "get", ""
    LIST = "list", ""
    WATCH = "watch", ""
    CREATE = "create", ""
    UPDATE = "update", ""
    PATCH = "patch", ""
    DELETE = "delete", ""
    MANIFESTS = "get", "manifests"
    LOGS = "get", "logs"
    DELETE_POD = "delete", "pods"
    SYNC = "create", "sync"
    ROLLBACK = "create", "rollback"
    TERMINATE = "create", "terminate"
    SUSPEND = "create", "suspend"
    RESUME = "create", "resume"
    REVISION = "create", "revision"

    def __init__(self, verb: str, subresource: str) -> None:
        self.verb = verb
        self.subresource = subresource

    def __str__(self) -> str:
        return f"{self.verb} {HELM_RELEASE.plural}/{self.subresource}".rstrip("/")


class Authorizer:
    """An empty part of a key means all names, or all namespaces."""

    def __init__(self, kube: KubeClient, *, seconds: float) -> None:
        self._kube = kube
        self._cache = AsyncTTLCache[bool](seconds)

    async def require(self, user: User, permission: Permission, key: Key) -> None:
        """Raises HttpError with 403. It uses no cache, so a revoked permission ends at once."""
        for each in _sufficient(permission):
            if await self._review(user, each, key):
                return
        name = f" '{key.name}'" if key.name else ""
        place = f"namespace '{key.namespace}'" if key.namespace else "all namespaces"
        raise HttpError(403, f"{user.name} may not {permission}{name} in {place}")

    async def allows(self, user: User, permission: Permission, key: Key) -> bool:
        """Uses a cache, so the answer may be as old as the recheck interval."""

        async def ask() -> bool:
            return any([await self._review(user, each, key) for each in _sufficient(permission)])

        return await self._cache.get((user, permission, key), ask)

    async def namespaces(
        self, user: User, permission: Permission, among: Collection[str]
    ) -> set[str]:
        if await self.allows(user, permission, EVERYWHERE):
            return set(among)
        limit = asyncio.Semaphore(_CONCURRENCY)

        async def check(namespace: str) -> str:
            async with limit:
                return namespace if await self.allows(user, permission, Key(namespace, "")) else ""

        return set(await asyncio.gather(*map(check, among))) - {""}

    async def _review(self, user: User, permission: Permission, key: Key) -> bool:
        subject: Object = {"user": user.name, "uid": user.uid, "groups": user.groups}
        subject["extra"] = dict(user.extra)
        attributes = {
            "group": HELM_RELEASE.group,
            "version": HELM_RELEASE.version,
            "resource": HELM_RELEASE.plural,
            "subresource": permission.subresource,
            "verb": permission.verb,
            **key._asdict(),
        }
        try:
            return await access_review.allows(self._kube, attributes, subject)
        except errors.KubeError as error:
            raise HttpError(503, f"cannot check your rights: {error}") from None


def _sufficient(permission: Permission) -> tuple[Permission, ...]:
    """`patch` also allows sync, rollback and the like, which it could do without the server."""
    operates = permission.verb == "create" and permission.subresource
    return (permission, Permission.PATCH) if operates else (permission,)
