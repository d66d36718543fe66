"""The dependencies of routes: the server's services, the caller, and a permission on a release."""

import asyncio
import contextlib
import functools
import logging
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any, cast

from fastapi import Depends, Path, Request

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.concurrency.turns import Turns
from helmrunner.concurrency.user_limiter import UserLimiter
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import listing
from helmrunner.operations.read.release_view import ReleaseView
from helmrunner.operations.write import audit
from helmrunner.projects.watch import ProjectWatch
from helmrunner.server.auth.authentication import Authenticator, Caller
from helmrunner.server.auth.authorization import Authorizer, Permission
from helmrunner.server.release_cache import ReleaseCache
from helmrunner.server.release_reader import ReleaseReader
from helmrunner.server.settings import Settings
from helmrunner.server.source_cache import SourceCache

NAME = r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$"
RELEASE = "/releases/{namespace}/{name}"

_audit_log = logging.getLogger("helmrunner.server.audit")


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: Settings
    kube: KubeClient
    """The server's own identity, which may do more than its callers."""
    authenticator: Authenticator
    authorizer: Authorizer
    projects: ProjectWatch
    releases: ReleaseCache
    reader: ReleaseReader
    stopping: asyncio.Event
    streams: dict[str, int]
    """The number of open event streams, by user."""
    uploads: Counter[str] = field(default_factory=Counter)
    """The number of running uploads, by user."""
    rollouts: UserLimiter = field(default_factory=lambda: UserLimiter(at_once=2, per_user=1))
    """Working them out takes a thread, for seconds if a tenant chains a thousand releases."""
    turns: Turns = field(default_factory=Turns)
    """For work on the loop that grows with the number of releases."""

    @functools.cached_property
    def sources(self) -> SourceCache:
        return SourceCache(self.kube)


async def _services(request: Request) -> Services:
    return cast(Services, request.app.state.services)


async def _caller(request: Request) -> Caller:
    return cast(Caller, request.state.caller)


Server = Annotated[Services, Depends(_services)]
Authenticated = Annotated[Caller, Depends(_caller)]


@dataclass(frozen=True)
class Grant:
    """A caller who was authorized for one permission on one release."""

    server: Services
    caller: Caller
    key: Key
    permission: Permission

    async def require(self, permission: Permission) -> None:
        await self.server.authorizer.require(self.caller.user, permission, self.key)

    async def confirm(self) -> None:
        """Raises unless the token and the permission are still valid."""
        caller = await self.server.authenticator.caller(self.caller.token)
        await self.server.authorizer.require(caller.user, self.permission, self.key)

    async def release(self) -> HelmRelease:
        return await listing.find(self.server.kube, self.key)

    @contextlib.asynccontextmanager
    async def open_view(self) -> AsyncIterator[ReleaseView]:
        async with self.server.reader.open_view(await self.release()) as view:
            yield view

    async def audit(self, release: HelmRelease, reason: str, message: str) -> list[str]:
        """Records "<message> by <user>". Returns a warning if the event cannot be written."""
        user = self.caller.user.name
        self.log(reason, message)
        warning = await audit.record(self.server.kube, release, reason, message, by=user)
        return [warning] if warning else []

    def log(self, reason: str, message: str) -> None:
        user = self.caller.user.name
        fields = {"kind": "HelmRelease", **self.key._asdict(), "reason": reason, "user": user}
        _audit_log.info("%s by %s", message, user, extra={"fields": fields})


def requires(permission: Permission) -> Any:
    """Authorizes a route under `RELEASE`. Use it as `Annotated[Grant, requires(...)]`."""

    async def grant(
        server: Server,
        caller: Authenticated,
        namespace: Annotated[str, Path(pattern=NAME)],
        name: Annotated[str, Path(pattern=NAME)],
    ) -> Grant:
        key = Key(namespace, name)
        await server.authorizer.require(caller.user, permission, key)
        return Grant(server, caller, key, permission)

    return Depends(grant)
