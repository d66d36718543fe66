"""Finds a registry's scheme, and the credentials that it accepts."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from helmrunner.sources import errors, http
from helmrunner.sources.http import Access, Http, StatusError
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.login import MAX_ANSWER_BYTES, Login
from helmrunner.sources.oci.reference import Repository

T = TypeVar("T")

_PROBE_SECONDS = 3
_SCHEME_KEPT_SECONDS = 600


class Session:
    """One identity at one repository, with its fallbacks. The last one that worked goes first."""

    def __init__(
        self, client: Http, repository: Repository, identity: Identity, *, insecure: bool
    ) -> None:
        self._client = client
        self._repository = repository
        self._identity = identity
        self._insecure = insecure and not identity.from_cloud
        self._scheme = "https"
        self._probe_at = 0.0
        self._login = Login(client, repository, identity)

    async def base_url(self, timeout: float) -> str:
        if self._insecure and time.monotonic() >= self._probe_at:
            self._scheme = await self._probe(min(timeout / 2, _PROBE_SECONDS))
            self._probe_at = time.monotonic() + _SCHEME_KEPT_SECONDS
        return f"{self._scheme}://{self._repository.host}/v2/{self._repository.name}/"

    async def send(self, request: Callable[[Access], Awaitable[T]], timeout: float) -> T:
        notes = list(self._identity.notes)
        failures: list[errors.SourceError] = []
        async for login in self._logins(notes):
            try:
                result = await login.send(
                    request, f"{self._scheme}://{self._repository.host}", timeout
                )
            except errors.SourceError as error:
                if not self._may_need_another(login, error):
                    raise self._explained(error) from None
                failures.append(error)
                if _is_refusal(error):
                    notes.append(self._why_refused(login.identity, error))
            else:
                self._login, login.has_worked = login, True
                return result
        if not _is_refusal(first := failures[0]):
            raise first
        why = "; ".join(note for note in dict.fromkeys(notes) if note != str(first))
        message = f"{first} ({why})" if why else str(first)
        if isinstance(first, StatusError):
            raise StatusError(message, first.status, [])
        raise errors.SourceError(first.reason, message)

    async def _logins(self, notes: list[str]) -> AsyncIterator[Login]:
        yield (first := self._login)
        for fallback in self._identity.fallbacks:
            async for identity in fallback.after(first.identity, notes):
                yield Login(self._client, self._repository, identity)

    def _may_need_another(self, login: Login, error: errors.SourceError) -> bool:
        """A stranger may also be told that nothing is there, or be held to a lower rate."""
        is_stranger = login.was_challenged and not login.identity.has_credentials
        status = error.status if isinstance(error, StatusError | http.Busy) else 0
        is_put_off = status == 429 or (status == 404 and not login.has_worked)
        return _is_refusal(error) or (is_stranger and is_put_off)

    def _explained(self, error: errors.SourceError) -> errors.SourceError:
        if isinstance(error, errors.TransientError):
            self._probe_at = 0.0
        if not isinstance(error, http.NotTLS) or self._insecure:
            return error
        advice = "a registry on plain HTTP needs spec.insecure"
        if self._identity.from_cloud:
            advice = "cloud credentials never go over plain HTTP"
        return errors.TransientError(error.reason, f"{error}; {advice}")

    async def _probe(self, timeout: float) -> str:
        """The scheme to use. `insecure` allows plain HTTP only if the registry has no HTTPS."""
        url = f"https://{self._repository.host}/v2/"
        access = replace(self._identity.access, login=None, token="")
        try:
            await self._client.read(
                url, max_bytes=MAX_ANSWER_BYTES, timeout=timeout, access=access, attempts=1
            )
        except (StatusError, http.Busy, http.UntrustedCertificate):
            pass
        except errors.SourceError:
            return "http"
        return "https"

    def _why_refused(self, identity: Identity, error: errors.SourceError) -> str:
        if not isinstance(error, StatusError):
            is_plain = identity.from_cloud or identity == self._identity
            return str(error) if is_plain else f"with {identity.label}: {error}"
        if identity.has_credentials:
            return f"{identity.label} are wrong, or may not read {self._repository}"
        return f"no credentials were given for {self._repository}"


def _is_refusal(error: errors.SourceError) -> bool:
    """Whether the registry refused. A host that it redirects to gets no credentials anyway."""
    is_elsewhere = isinstance(error, StatusError) and error.elsewhere
    return error.reason == errors.AUTHENTICATION_FAILED and not is_elsewhere
