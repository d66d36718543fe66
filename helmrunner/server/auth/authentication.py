"""Authenticates callers, by TokenReview or by a sign-in link."""

import copy
import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from helmrunner.api.resources import Object
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.credentials import Credentials
from helmrunner.server.http.errors import HttpError

_GROUP = "authentication.k8s.io/v1"
_LOCAL = "helmrunner-local."
_TOKEN = re.compile(r"[!-~]{1,16384}")


@dataclass(frozen=True)
class User:
    name: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def of(cls, info: Object) -> Self:
        extra = tuple((key, tuple(values)) for key, values in (info.get("extra") or {}).items())
        return cls(info["username"], info.get("uid", ""), tuple(info.get("groups") or ()), extra)


@dataclass(frozen=True)
class Caller:
    user: User
    kube: KubeClient = field(repr=False)
    """A client with only the caller's permissions. It shares connections, so do not close it."""
    token: str = field(repr=False)


class Authenticator:
    """Use it with `async with`."""

    def __init__(self, kube: KubeClient, *, seconds: float) -> None:
        self._kube = kube
        # Callers get a client without our certificate, which would take precedence over a token.
        config = replace(kube.config, client_certificate=None, client_key=None, impersonate="")
        self._anonymous = KubeClient(replace(config, credentials=Credentials()))
        self._users = AsyncTTLCache[User](seconds)
        self._link: bytes | None = None
        self._announce: Callable[[str], None] = lambda secret: None
        self._local_sessions: set[bytes] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._anonymous.close()

    async def caller(self, token: str) -> Caller:
        """Raises HttpError with 401 for a token that is not valid."""
        if not _TOKEN.fullmatch(token):
            raise HttpError(401, "that is not a token")
        if token.startswith(_LOCAL):
            if _digest(token) not in self._local_sessions:
                problem = "the link was used or its session has ended; see `serve`'s output"
                raise HttpError(401, problem)
            return Caller(await self.own_user(), self._kube, token)
        user = await self._users.get(_digest(token), lambda: self._review(token))
        kube = copy.copy(self._anonymous)
        kube.config = replace(kube.config, credentials=Credentials(f"Bearer {token}"))
        return Caller(user, kube, token)

    async def own_user(self) -> User:
        async def ask() -> User:
            review = await self._post("SelfSubjectReview", {})
            return User.of(review["status"]["userInfo"])

        return await self._users.get(None, ask)

    def offer_links(self, announce: Callable[[str], None]) -> None:
        """Announces a secret that signs one browser in as the server's user, then the next one."""
        secret = _LOCAL + secrets.token_urlsafe(24)
        self._link, self._announce = _digest(secret), announce
        announce(secret)

    def redeem(self, token: str) -> str:
        """Exchanges a link's secret for a session token. Returns any other token unchanged."""
        if _digest(token) != self._link:
            return token
        self.offer_links(self._announce)
        session = _LOCAL + secrets.token_urlsafe(32)
        self._local_sessions.add(_digest(session))
        return session

    def end_session(self, token: str) -> None:
        self._local_sessions.discard(_digest(token))

    async def _review(self, token: str) -> User:
        status = (await self._post("TokenReview", {"spec": {"token": token}}))["status"]
        if not status.get("authenticated"):
            cause = "has expired" if "expired" in status.get("error", "") else "is not valid"
            raise HttpError(401, f"the token {cause} for this cluster")
        return User.of(status["user"])

    async def _post(self, kind: str, body: Object) -> Object:
        path, body = f"/apis/{_GROUP}/{kind.lower()}s", {"apiVersion": _GROUP, "kind": kind} | body
        try:
            return await self._kube.request("POST", path, body=body)
        except errors.KubeError as error:
            raise HttpError(503, f"cannot check the token: {error}") from error


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
