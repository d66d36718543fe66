"""Finds a registry's scheme, and logs in with basic or token authentication."""

import functools
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

import pydantic

from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors, http, urls
from helmrunner.sources.http import Access, Http, StatusError
from helmrunner.sources.oci import manifests
from helmrunner.sources.oci.pull_secrets import Identity
from helmrunner.sources.oci.reference import Repository

T = TypeVar("T")

_MAX_ANSWER_BYTES = 2**20
_PROBE_SECONDS = 3
_SCHEME_KEPT_SECONDS = 600
_PARAMETER = re.compile(r'(\w{1,32})=(?:"([^"]*)"|([^\s,]*))')


class _Grant(manifests.RegistryModel):
    token: str = ""
    access_token: str = pydantic.Field("", alias="access_token")


class Session:
    """One identity at one repository. A token is kept until the registry refuses it."""

    def __init__(
        self, client: Http, repository: Repository, identity: Identity, *, insecure: bool
    ) -> None:
        self._read = functools.partial(client.read, max_bytes=_MAX_ANSWER_BYTES)
        self._repository = repository
        self._identity = identity
        self._insecure = insecure
        self._scheme = "https"
        self._probe_at = 0.0
        # The password is sent only after the registry asks for it.
        self._access = replace(identity.access, login=None)
        self._logins: SingleFlight[Access] = SingleFlight()

    async def base_url(self, timeout: float) -> str:
        if self._insecure and time.monotonic() >= self._probe_at:
            self._scheme = await self._probe(min(timeout / 2, _PROBE_SECONDS))
            self._probe_at = time.monotonic() + _SCHEME_KEPT_SECONDS
        return f"{self._scheme}://{self._repository.host}/v2/{self._repository.name}/"

    async def send(self, request: Callable[[Access], Awaitable[T]], timeout: float) -> T:
        tried = self._access
        try:
            return await request(tried)
        except errors.TransientError as error:
            self._probe_at = 0.0
            if isinstance(error, http.NotTLS) and not self._insecure:
                message = f"{error}; a registry on plain HTTP needs spec.insecure"
                raise errors.TransientError(error.reason, message) from None
            raise
        except StatusError as error:
            if error.status == 403 and tried.token:
                self._access = replace(self._identity.access, login=None)  # Rights may change.
            if error.status != 401 or not error.challenges:
                raise
            challenges = error.challenges
        try:
            if self._access is tried:
                login = functools.partial(self._login, challenges, timeout)
                self._access = await self._logins.share((), login)
            return await request(self._access)
        except StatusError as error:
            if error.status not in (401, 403):
                raise
            raise StatusError(f"{error} ({self._why_refused()})", error.status, []) from None

    async def _probe(self, timeout: float) -> str:
        """The scheme to use. `insecure` allows plain HTTP only if the registry has no HTTPS."""
        url = f"https://{self._repository.host}/v2/"
        access = replace(self._identity.access, login=None, token="")
        try:
            await self._read(url, timeout=timeout, access=access)
        except (StatusError, http.UntrustedCertificate):
            pass
        except errors.SourceError:
            return "http"
        return "https"

    async def _login(self, challenges: list[str], timeout: float) -> Access:
        access = self._identity.access
        bearer = next((each for each in challenges if each.lower().startswith("bearer ")), None)
        if bearer is None or access.token:
            return access
        found = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(bearer)}
        realm = found.get("realm", "")
        if not realm.startswith(("https://", f"{self._scheme}://")):
            message = f"the registry's token service '{urls.redact(realm)}' does not use HTTPS"
            raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)
        query = {"scope": f"repository:{self._repository.name}:pull"}
        if service := found.get("service"):
            query["service"] = service
        form = None
        if refresh_token := self._identity.refresh_token:
            grant = {"grant_type": "refresh_token", "refresh_token": refresh_token}
            form, access = query | grant | {"client_id": "helmrunner"}, replace(access, login=None)
        else:
            realm += ("&" if "?" in realm else "?") + urlencode(query)
        read = functools.partial(self._read, method="POST", form=form) if form else self._read
        try:
            answer = await read(realm, timeout=timeout, access=access)
        except StatusError as error:
            if error.status in (401, 403):
                raise
            # Change the type, or callers would take the token service's 404 for the registry's.
            message = f"failed to get a token: {error}"
            raise errors.SourceError(errors.AUTHENTICATION_FAILED, message) from None
        granted = manifests.parse(_Grant, answer.body, "token")
        if not (token := granted.token or granted.access_token):
            message = "the registry's token service gave no token"
            raise errors.SourceError(errors.AUTHENTICATION_FAILED, message)
        return replace(access, login=None, token=token)

    def _why_refused(self) -> str:
        access = self._identity.access
        if access.login or access.token or self._identity.refresh_token:
            return f"the credentials are wrong, or may not read {self._repository}"
        return f"no credentials were given for {self._repository}"
