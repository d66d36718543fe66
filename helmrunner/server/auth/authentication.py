"""Authenticates callers, by TokenReview, by single sign-on or by a sign-in link."""

import contextlib
import copy
import hashlib
import re
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from typing import Self

from cachetools import TTLCache
from pydantic import BaseModel, Field

from helmrunner.api.resources import Object
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube.client import KubeClient
from helmrunner.kube.credentials import Credentials
from helmrunner.server.auth.impersonation import Impersonator
from helmrunner.server.auth.oidc.identity import ClaimError
from helmrunner.server.auth.oidc.sessions import PREFIX as _OIDC
from helmrunner.server.auth.oidc.sessions import SIGNED_OUT, UNREADABLE, OidcSession, OidcSessions
from helmrunner.server.auth.throttle import Client, SignInThrottle
from helmrunner.server.http.errors import HttpError, SessionEnded, reviewing

_GROUP = "authentication.k8s.io/v1"
_LOCAL = "helmrunner-local."
_PASTED = re.compile(r"helmrunner-pasted\.[-\w]+\.")
"""It tells one sign-in with a token from the next."""
_SEALED = "helmrunner-sealed."
"""A pasted token's session, encrypted. Only single sign-on gives the replicas a common key."""
_TOKEN = re.compile(r"[!-~]{1,16384}")
_OUTAGE = re.compile("dial tcp|deadline exceeded|etcdserver|not initialized|unable to handle")
"""The words of a TokenReview whose authenticator could not reach what it depends on."""
_REMEMBERED = 20_000, 24 * 3600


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
    session: OidcSession | None = field(default=None, repr=False)
    """Only after single sign-on."""


class _SealedToken(BaseModel):
    pasted: str = Field(repr=False)


class Authenticator:
    """Use it with `async with`."""

    def __init__(
        self,
        kube: KubeClient,
        *,
        seconds: float,
        oidc: OidcSessions | None = None,
        failures_per_minute: int = 20,
    ) -> None:
        self.oidc = oidc
        self.throttle = SignInThrottle(failures_per_minute)
        self.code_throttle = SignInThrottle(failures_per_minute)
        """For the provider's answers, so that bad tokens from an address cannot hold them up."""
        self._kube = kube
        self._impersonator = Impersonator(kube, seconds=seconds)
        self._accepted: TTLCache[bytes, bool] = TTLCache(*_REMEMBERED)
        """Tokens that were good at their last use, and so skip the throttle."""
        self._signed_out: TTLCache[bytes, bool] = TTLCache(*_REMEMBERED)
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

    async def admit(self, token: str, client: Client) -> Caller:
        """The caller of a request. Raises HttpError with 401, or 429 after many of those."""
        if token.startswith(_OIDC):
            async with self._counting_failure(client):
                return self._person(token)
        if (digest := _digest(token)) in self._accepted or digest in self._local_sessions:
            try:
                caller = await self.caller(token)
            except HttpError as error:
                if error.status_code == 401:
                    self._accepted.pop(digest, None)
                raise
        else:
            async with self.throttle.attempt(client):
                caller = await self.caller(token)
        self._accepted[digest] = True
        return caller

    async def renew(self, token: str, client: Client) -> Caller:
        """Like `admit`, but the caller may have a new token."""
        if self.oidc and token.startswith(_OIDC):
            async with self._counting_failure(client):
                token = await self.oidc.renew(token)
        return await self.admit(token, client)

    async def caller(self, token: str) -> Caller:
        """Checks an admitted token again. Raises HttpError with 401 if it is no longer valid."""
        if token.startswith(_OIDC):
            return self._person(token, or_renewed=True)
        if token.startswith(_SEALED):
            if not (self.oidc and (inner := self._unsealed(token))):
                raise HttpError(401, UNREADABLE, reason="SessionEnded")
            if inner in self.oidc.sign_outs:
                raise SessionEnded(SIGNED_OUT)
            return replace(await self.caller(inner), token=token)
        if not _TOKEN.fullmatch(token):
            raise HttpError(401, "that is not a token")
        if token.startswith(_LOCAL):
            if _digest(token) not in self._local_sessions:
                problem = "the link was used or its session has ended; see `serve`'s output"
                raise HttpError(401, problem)
            return Caller(await self.own_user(), self._kube, token)
        if _digest(token) in self._signed_out:
            raise SessionEnded(SIGNED_OUT)
        bearer = token[pasted.end() :] if (pasted := _PASTED.match(token)) else token
        user = await self._users.get(_digest(bearer), lambda: self._review(bearer))
        kube = copy.copy(self._anonymous)
        kube.config = replace(kube.config, credentials=Credentials(f"Bearer {bearer}"))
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

    def begin_session(self, token: str) -> str:
        """The value of the cookie for an admitted token."""
        if token.startswith((_LOCAL, _OIDC, _SEALED)) or _PASTED.match(token):
            return token
        session = f"helmrunner-pasted.{secrets.token_urlsafe(9)}.{token}"
        if self.oidc:
            session = _SEALED + self.oidc.sealer.seal(_SealedToken(pasted=session))
        self._accepted[_digest(session)] = True
        return session

    def end_session(self, token: str) -> None:
        """Ends the session of a link or a pasted token, and so its streams on this replica."""
        self._local_sessions.discard(_digest(token))
        if _PASTED.match(token):
            self._signed_out[_digest(token)] = True

    async def sign_out(self, token: str, successor: Caller | None = None) -> str:
        """Ends a session of any kind. Returns the person's name if it was single sign-on."""
        self.end_session(token)
        if self.oidc and (inner := self._unsealed(token)) and inner not in self.oidc.sign_outs:
            await self.oidc.sign_outs.add(inner)
        if not (self.oidc and token.startswith(_OIDC)):
            return ""
        ended = await self.oidc.end(token, successor.session if successor else None)
        return self.oidc.settings.claims.username_prefix + ended.identity.name if ended else ""

    def _unsealed(self, token: str) -> str:
        if not (self.oidc and token.startswith(_SEALED)):
            return ""
        found = self.oidc.sealer.unseal(_SealedToken, token.removeprefix(_SEALED))
        return found.pasted if found else ""

    def _person(self, token: str, *, or_renewed: bool = False) -> Caller:
        if self.oidc is None:
            raise SessionEnded("this server has no single sign-on any more")
        session = self.oidc.valid(token, or_renewed=or_renewed)
        try:
            name, groups = self.oidc.settings.claims.names(session.identity)
        except ClaimError as error:
            raise SessionEnded(str(error)) from None
        # The API server adds this group to whoever is impersonated, so reviews must have it too.
        user = User(name, groups=(*groups, "system:authenticated"))
        return Caller(user, self._impersonator.client(name, groups), token, session)

    @contextlib.asynccontextmanager
    async def _counting_failure(self, client: Client) -> AsyncIterator[None]:
        """For a cookie, which cannot be guessed: a good one never waits for its turn."""
        try:
            yield
        except SessionEnded:
            raise
        except HttpError:
            async with self.throttle.attempt(client):
                raise

    async def _review(self, token: str) -> User:
        status = (await self._post("TokenReview", {"spec": {"token": token}}))["status"]
        if not status.get("authenticated"):
            if _OUTAGE.search(status.get("error", "")):
                raise HttpError(503, "the cluster's API server cannot check tokens right now")
            cause = "has expired" if "expired" in status.get("error", "") else "is not valid"
            raise HttpError(401, f"the token {cause} for this cluster")
        return User.of(status["user"])

    async def _post(self, kind: str, body: Object) -> Object:
        path, body = f"/apis/{_GROUP}/{kind.lower()}s", {"apiVersion": _GROUP, "kind": kind} | body
        async with reviewing("the token"):
            return await self._kube.request("POST", path, body=body)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
