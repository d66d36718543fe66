"""Answers a registry's challenges for one identity, with its password or with a token."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlencode

import pydantic

from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors, urls
from helmrunner.sources.http import Access, Http, StatusError
from helmrunner.sources.oci import manifests
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.reference import Repository

T = TypeVar("T")

MAX_ANSWER_BYTES = 2**20
_DEFAULT_TOKEN_SECONDS = 60
_USED_PART_OF_LIFE = 0.9
_MAX_TRIES = 6
_MAX_SCOPES = 8
_PARAMETER = re.compile(r'(\w{1,32})=(?:"([^"]*)"|([^\s,]*))')
_BEARER = re.compile(r"(?:^|,)\s*bearer\s(.*)", re.IGNORECASE)


class _Grant(manifests.RegistryModel):
    token: str = ""
    access_token: str = pydantic.Field("", alias="access_token")
    expires_in: float = pydantic.Field(0, alias="expires_in")


@dataclass(frozen=True)
class _Challenge:
    elsewhere: urls.Origin | None
    """The host that made it, if the registry redirected us there."""
    realm: str | None = None
    """None asks for the password itself."""
    service: str = ""
    scopes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, headers: list[str], elsewhere: urls.Origin | None = None) -> "_Challenge":
        if not (bearer := next(filter(None, map(_BEARER.search, headers)), None)):
            return cls(elsewhere)
        # The first of a name counts, since another scheme's parameters may follow.
        parameters = reversed(_PARAMETER.findall(bearer[1]))
        found = {name.lower(): quoted or bare for name, quoted, bare in parameters}
        scopes = tuple(found.get("scope", "").split())
        return cls(elsewhere, found.get("realm", ""), found.get("service", ""), scopes)


class Login:
    """One identity at one repository. A token is kept until it expires or is refused."""

    def __init__(self, client: Http, repository: Repository, identity: Identity) -> None:
        self.identity = identity
        self.was_challenged = False
        self.has_worked = False
        self._read = functools.partial(client.read, max_bytes=MAX_ANSWER_BYTES)
        self._scopes = [f"repository:{repository.name}:pull"]
        self._answers: SingleFlight[Access] = SingleFlight()
        self._forget()

    async def send(
        self, request: Callable[[Access], Awaitable[T]], registry: str, timeout: float
    ) -> T:
        """`registry` is its scheme and host."""
        if time.monotonic() >= self._expires_at:
            self._forget()
        access, answered = self._access, set[_Challenge]()
        for _ in range(_MAX_TRIES):
            try:
                return await request(access)
            except StatusError as error:
                challenge = await self._challenge_in(error, access, registry, timeout)
                if challenge is None or challenge in answered:
                    raise
            if self._access is not access:  # Another request has logged in meanwhile.
                access = self._access
                continue
            answered.add(challenge)
            answer = functools.partial(self._answer, challenge, registry, timeout)
            access = await self._answers.share(challenge, answer)
        return await request(access)

    def _forget(self) -> None:
        # The password is sent only after the registry asks for it.
        self._access = replace(self.identity.access, login=None)
        self._expires_at = math.inf
        self._answered: dict[urls.Origin | None, _Challenge] = {}

    async def _challenge_in(
        self, error: StatusError, tried: Access, registry: str, timeout: float
    ) -> _Challenge | None:
        """What to answer before another try, if that could help."""
        status, elsewhere = error.status, error.elsewhere
        headers = elsewhere.challenges if elsewhere else error.challenges
        origin = elsewhere.origin if elsewhere else None
        if status == 401 and headers:
            challenge = _Challenge.parse(headers, origin)
            return None if origin and challenge.realm is None else challenge
        if origin in self._answered:
            # ECR Public answers an expired token with 400, and others leave out the challenge.
            return self._answered[origin] if status in (400, 401, 403) else None
        if status in (401, 403, 404) and not (origin or tried.token):
            # Artifactory can hide a repository from strangers, and then asks only at its root.
            try:
                with contextlib.suppress(errors.TransientError):
                    await self._read(f"{registry}/v2/", timeout=timeout, access=tried, attempts=1)
            except StatusError as root:
                return _Challenge.parse(root.challenges) if root.challenges else None
        return None

    async def _answer(self, challenge: _Challenge, registry: str, timeout: float) -> Access:
        own, origin = self.identity.access, challenge.elsewhere
        self.was_challenged |= origin is None
        login, token, asked_at, seconds = own.login, own.token, time.monotonic(), math.inf
        if origin or (challenge.realm is not None and not own.token):
            try:
                login, (token, seconds) = None, await self._token(challenge, registry, timeout)
            except errors.SourceError:
                self._forget()
                raise
        expires_at = asked_at + seconds * _USED_PART_OF_LIFE
        if origin:
            self._access = replace(self._access, elsewhere=(origin, token))
            self._expires_at = min(self._expires_at, expires_at)
            self._answered = {key: each for key, each in self._answered.items() if key is None}
        else:
            self._access, self._expires_at = replace(own, login=login, token=token), expires_at
            self._answered = {}
        self._answered[origin] = challenge
        return self._access

    async def _token(
        self, challenge: _Challenge, registry: str, timeout: float
    ) -> tuple[str, float]:
        """A token and the seconds that it lasts. Another host's is asked for anonymously."""
        identity, realm = self.identity, challenge.realm or ""
        # The new scopes go first, as some services read only one. The earlier ones stay, or ACR's
        # scopes for tags and for manifests would displace each other.
        scopes = list(dict.fromkeys([*challenge.scopes, *self._scopes]))[:_MAX_SCOPES]
        if challenge.elsewhere:
            identity = Identity(identity.access.anonymous())
            scopes = list(challenge.scopes) or scopes
        else:
            self._scopes = scopes
        _check_realm(realm, registry, identity)
        service = {"service": challenge.service} if challenge.service else {}
        read = functools.partial(self._read, timeout=timeout)
        try:
            answer = None
            if identity.refresh_token:
                form = {"scope": " ".join(scopes), **service, "client_id": "helmrunner"}
                form |= {"grant_type": "refresh_token", "refresh_token": identity.refresh_token}
                access = replace(identity.access, login=None)
                try:
                    answer = await read(realm, access=access, method="POST", form=form)
                except StatusError as error:
                    if error.status not in (404, 405):  # Those mean a service without OAuth.
                        raise
            query = urlencode({"scope": scopes, **service}, doseq=True)
            url = f"{realm}{'&' if '?' in realm else '?'}{query}"
            answer = answer or await read(url, access=identity.access)
        except StatusError as error:
            if error.status in (401, 403) and not challenge.elsewhere:
                raise StatusError(str(error), error.status, []) from None
            # Change the type, or callers would take the token service's 404 for the registry's.
            raise _refused(f"failed to get a token: {error}") from None
        granted = manifests.parse(_Grant, answer.body, "token")
        if not (token := granted.token or granted.access_token):
            raise _refused("the registry's token service gave no token")
        return token, granted.expires_in if granted.expires_in > 0 else _DEFAULT_TOKEN_SECONDS


def _check_realm(realm: str, registry: str, identity: Identity) -> None:
    service, own = f"the registry's token service '{urls.redact(realm)}'", urls.origin(registry)
    if not realm.startswith(("https://", f"{own.scheme}://")):
        raise _refused(f"{service} does not use HTTPS")
    if identity.from_cloud and urls.origin(realm) != own:
        raise _refused(f"{service} is on another host, which gets no cloud credentials")


def _refused(message: str) -> errors.SourceError:
    return errors.SourceError(errors.AUTHENTICATION_FAILED, message)
