"""Begins, renews and ends the sessions of single sign-on. A session's cookie holds all its state.

Only the page's own request renews a session, and its windows take turns. So a refresh token that
works once is spent once, with any number of replicas, and its successor always reaches the cookie.
"""

import asyncio
import logging
import math
import secrets
import time
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache
from pydantic import BaseModel, Field

from helmrunner.api.resources import Object
from helmrunner.concurrency.ttl_cache import AsyncTTLCache
from helmrunner.kube.client import KubeClient
from helmrunner.server.auth.oidc.identity import ClaimError, Identity
from helmrunner.server.auth.oidc.provider import GrantRefused, Provider, lifetime
from helmrunner.server.auth.oidc.sealing import Sealer
from helmrunner.server.auth.oidc.settings import CALLBACK, OidcSettings
from helmrunner.server.auth.sign_outs import SignOuts
from helmrunner.server.http.errors import HttpError, SessionEnded

PREFIX = "helmrunner-oidc."
ATTEMPT_SECONDS = 900
"""The time that a person has at the provider."""
RENEW_SECONDS = 300
"""The longest that a session with a refresh token goes without the provider's word."""
SIGNED_OUT = "you have signed out"
UNREADABLE = "your session is damaged, or the server's key has changed; sign in again"

_log = logging.getLogger(__name__)
_REVOKE_SECONDS = 3
_SHARED_RENEWAL_SECONDS = 30
_MAX_REMEMBERED = 100_000
_MAX_RENEWED = 2_000


class _Attempt(BaseModel):
    """A sign-in that waits for the provider. Its cookie ties it to the browser that began it."""

    state: str
    nonce: str = Field(repr=False)
    verifier: str = Field(repr=False)
    redirect_uri: str
    expires: float


class OidcSession(BaseModel, frozen=True):
    id: str
    identity: Identity
    original: dict[str, Any] = Field(repr=False)
    """The claims that a renewed ID token must repeat."""
    refresh_token: str = Field(repr=False)
    started: float
    confirmed: float
    """When the provider last vouched for the person."""
    valid_until: float

    @property
    def renew_at(self) -> float:
        return (self.confirmed + self.valid_until) / 2 if self.refresh_token else math.inf


@dataclass(frozen=True)
class Redirect:
    url: str
    state: str
    attempt: str
    """The value of the attempt's cookie."""


class OidcSessions:
    """A `token` is the value of a session's cookie. Every refusal is an HttpError."""

    def __init__(
        self, settings: OidcSettings, *, seconds: float, kube: KubeClient | None = None
    ) -> None:
        """Replicas tell each other of sign-outs through `kube`."""
        self.sign_outs = SignOuts(kube, seconds=settings.session_seconds)
        self.settings = settings
        self.provider = Provider(settings, seconds=seconds)
        claims = settings.claims
        context = [settings.issuer, settings.client_id, claims.username_claim, claims.groups_claim]
        self.sealer = Sealer(settings.session_keys or [settings.client_secret], repr(context))
        self._ended: TTLCache[str, str] = TTLCache(_MAX_REMEMBERED, settings.session_seconds)
        """Why each session could not be renewed, as far as this replica knows."""
        self._renewed: TTLCache[str, OidcSession] = TTLCache(_MAX_RENEWED, RENEW_SECONDS)
        self._renewals = AsyncTTLCache[str](_SHARED_RENEWAL_SECONDS)

    async def check_provider(self) -> None:
        """Logs at the start what a person would otherwise be the first to find."""
        try:
            await self.provider.fetch_jwk_set()
        except HttpError as error:
            _log.warning("single sign-on does not work yet: %s", error.detail)

    async def begin(self, origin: str, *, ask_again: bool) -> Redirect:
        state, nonce, verifier = (secrets.token_urlsafe(size) for size in (24, 24, 48))
        back, expires = (self.settings.origin or origin) + CALLBACK, time.time() + ATTEMPT_SECONDS
        url = await self.provider.authorization_url(
            back, state=state, nonce=nonce, verifier=verifier, ask_again=ask_again
        )
        attempt = _Attempt(
            state=state, nonce=nonce, verifier=verifier, redirect_uri=back, expires=expires
        )
        return Redirect(url, state, self.sealer.seal(attempt))

    async def finish(self, cookie: str, *, state: str, code: str, issuer: str, error: str) -> str:
        """Takes the attempt's cookie and the provider's answer. Returns the session's token."""
        attempt = self.sealer.unseal(_Attempt, cookie)
        given = state.encode(errors="replace")
        if not (attempt and secrets.compare_digest(attempt.state.encode(), given)):
            problem = "this sign-in was already used, took too long, or began in another browser"
            raise HttpError(401, f"{problem}; sign in again")
        if attempt.expires < time.time():
            raise HttpError(401, "this sign-in took too long; sign in again")
        if issuer not in ("", self.settings.issuer):
            raise HttpError(401, "the answer is from another provider than this server's")
        if error or not code:
            raise HttpError(401, f"the provider did not sign you in: {error or 'it sent no code'}")
        try:
            tokens, claims = await self.provider.redeem(
                code, attempt.redirect_uri, nonce=attempt.nonce, verifier=attempt.verifier
            )
        except GrantRefused as refusal:
            problem = f"the provider refuses this sign-in's code as used or expired ({refusal})"
            raise HttpError(401, f"{problem}; sign in again") from None
        try:
            identity = self._identity(await self._completed(claims, tokens))
        except ClaimError as problem:
            raise HttpError(403, str(problem)) from None
        now, refresh_token = time.time(), str(tokens.get("refresh_token") or "")
        seconds = lifetime(claims)
        session = OidcSession(
            id=secrets.token_urlsafe(16),
            identity=identity,
            original={n: claims[n] for n in ("iss", "sub", "aud", "nonce")},
            refresh_token=refresh_token,
            started=now,
            confirmed=now,
            valid_until=now + (min(seconds, RENEW_SECONDS) if refresh_token else seconds),
        )
        return PREFIX + self.sealer.seal(session)

    def valid(self, token: str, *, or_renewed: bool = False) -> OidcSession:
        """With `or_renewed`, a later cookie that this replica has made will do, as for a stream."""
        session = self._unended(token)
        if or_renewed:
            session = self._newest(session)
        if time.time() < session.valid_until:
            return session
        if session.refresh_token:
            raise SessionEnded("the session must be renewed first", reason="RenewalDue")
        raise SessionEnded("the session has expired; sign in again")

    def seconds_left(self, session: OidcSession) -> float:
        """Until it ends, however often it is renewed."""
        end = session.started + self.settings.session_seconds
        return (end if session.refresh_token else min(end, session.valid_until)) - time.time()

    async def renew(self, token: str) -> str:
        """The next token, or the same one if it is too early for that."""
        session = self._unended(token)
        if time.time() < session.renew_at:
            return token
        return await self._renewals.get(
            (session.id, session.confirmed), lambda: self._refresh(session)
        )

    async def end(self, token: str, successor: OidcSession | None = None) -> OidcSession | None:
        """Also revokes the refresh token. Returns the session, unless it had already ended."""
        session = self.sealer.unseal(OidcSession, token.removeprefix(PREFIX))
        if session is None or self._why_ended(session):
            return None
        await self.sign_outs.add(session.id)
        # A provider may revoke all of a person's tokens with one, and so the successor's too.
        if not (successor and successor.original["sub"] == session.original["sub"]):
            await self._revoke(self._newest(session))
        return session

    def _unended(self, token: str) -> OidcSession:
        session = self.sealer.unseal(OidcSession, token.removeprefix(PREFIX))
        if session is None:
            raise HttpError(401, UNREADABLE, reason="SessionEnded")
        if why := self._why_ended(session):
            raise SessionEnded(why)
        if self.seconds_left(session) <= 0:
            raise SessionEnded("the session has expired; sign in again")
        return session

    def _why_ended(self, session: OidcSession) -> str:
        return SIGNED_OUT if session.id in self.sign_outs else self._ended.get(session.id, "")

    def _newest(self, session: OidcSession) -> OidcSession:
        return max(self._renewed.get(session.id, session), session, key=lambda s: s.confirmed)

    async def _refresh(self, session: OidcSession) -> str:
        if (newest := self._newest(session)).confirmed == session.confirmed:
            session = newest
        try:
            tokens, claims = await self.provider.refresh(session.refresh_token, session.original)
            # Keep the next refresh token for a retry, in case the UserInfo endpoint is down.
            successor = str(tokens.get("refresh_token") or session.refresh_token)
            session = session.model_copy(update={"refresh_token": successor})
            if self._newest(session).confirmed == session.confirmed:
                self._renewed[session.id] = session
            if claims:
                identity = self._identity(await self._completed(claims, tokens))
                seconds = lifetime(claims)
            else:
                subject = session.original["sub"]
                found = await self.provider.user_claims(tokens["access_token"], subject)
                is_known = self.settings.claims.has_name(found)
                identity = self._identity(found) if is_known else session.identity
                seconds = session.valid_until - session.confirmed
        except (GrantRefused, ClaimError) as error:
            cause = f"the provider no longer vouches for you ({error})"
            why = f"{cause if isinstance(error, GrantRefused) else error}; sign in again"
            self._ended[session.id] = why
            raise SessionEnded(why) from None
        now = time.time()
        changes = {
            "identity": identity,
            "confirmed": now,
            "valid_until": now + min(seconds, RENEW_SECONDS),
        }
        renewed = self._renewed[session.id] = session.model_copy(update=changes)
        if session.id in self.sign_outs:  # The person has signed out meanwhile.
            await self._revoke(renewed)
        return PREFIX + self.sealer.seal(renewed)

    async def _completed(self, claims: Object, tokens: Object) -> Object:
        """Adds what some providers tell only at their UserInfo endpoint."""
        mapping = self.settings.claims
        if mapping.has_name(claims) and mapping.has_groups(claims):
            return claims
        return await self.provider.user_claims(tokens["access_token"], claims["sub"]) | claims

    def _identity(self, claims: Object) -> Identity:
        found = self.settings.claims.identity(claims)
        if found.dropped:
            _log.warning("ignoring groups of %s: %s", found.name, "; ".join(found.dropped[:10]))
        return Identity(found.name, found.groups)

    async def _revoke(self, session: OidcSession) -> None:
        if not session.refresh_token:
            return
        try:
            await asyncio.wait_for(self.provider.revoke(session.refresh_token), _REVOKE_SECONDS)
        except (HttpError, TimeoutError) as error:
            cause = error.detail if isinstance(error, HttpError) else "timed out"
            _log.warning("cannot revoke the refresh token of %s: %s", session.identity.name, cause)
