"""Authorizes callers, by SubjectAccessReview."""

import asyncio
import enum
from collections.abc import Collection

from helmrunner.api.resources import HELM_RELEASE, Key, Object, Resource
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import access_review
from helmrunner.kube.client import KubeClient
from helmrunner.server.auth.authentication import User
from helmrunner.server.http.errors import HttpError, reviewing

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
        return self.on(HELM_RELEASE)

    def on(self, resource: Resource) -> str:
        return f"{self.verb} {resource.plural}/{self.subresource}".rstrip("/")


class Authorizer:
    """An empty part of a key means all names, or all namespaces."""

    def __init__(self, kube: KubeClient, *, seconds: float) -> None:
        self._kube = kube
        self._cache = AsyncTTLCache[bool](seconds)

    async def require(
        self, user: User, permission: Permission, key: Key, resource: Resource = HELM_RELEASE
    ) -> None:
        """Raises HttpError with 403. It uses no cache, so a revoked permission ends at once."""
        for each in _sufficient(permission):
            if await self._review(user, each, key, resource):
                return
        name = f" '{key.name}'" if key.name else ""
        place = f"namespace '{key.namespace}'" if key.namespace else "all namespaces"
        raise HttpError(403, f"{user.name} may not {permission.on(resource)}{name} in {place}")

    async def allows(
        self, user: User, permission: Permission, key: Key, resource: Resource = HELM_RELEASE
    ) -> bool:
        """Uses a cache, so the answer may be as old as the recheck interval."""

        async def ask() -> bool:
            enough = _sufficient(permission)
            return any([await self._review(user, each, key, resource) for each in enough])

        return await self._cache.get((user, permission, key, resource), ask)

    async def namespaces(
        self,
        user: User,
        permission: Permission,
        among: Collection[str],
        resource: Resource = HELM_RELEASE,
    ) -> set[str]:
        if await self.allows(user, permission, EVERYWHERE, resource):
            return set(among)
        waiting, allowed = iter(list(among)), set[str]()

        # A few workers share the list, since a task costs more than an answer from the cache.
        async def check() -> None:
            for namespace in waiting:
                if await self.allows(user, permission, Key(namespace, ""), resource):
                    allowed.add(namespace)

        await asyncio.gather(*(check() for _ in range(min(_CONCURRENCY, len(among)))))
        return allowed - {""}

    async def _review(
        self, user: User, permission: Permission, key: Key, resource: Resource
    ) -> bool:
        subject: Object = {"user": user.name, "uid": user.uid, "groups": user.groups}
        subject["extra"] = dict(user.extra)
        attributes = {
            "group": resource.group,
            "version": resource.version,
            "resource": resource.plural,
            "subresource": permission.subresource,
            "verb": permission.verb,
            **key._asdict(),
        }
        async with reviewing("your rights"):
            return await access_review.allows(self._kube, attributes, subject)


def _sufficient(permission: Permission) -> tuple[Permission, ...]:
    """`patch` also allows sync, rollback and the like, which it could do without the server."""
    operates = permission.verb == "create" and permission.subresource
    return (permission, Permission.PATCH) if operates else (permission,)
