"""Chooses the credentials for a request to an HTTP repository, or to a host that it lists."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from helmrunner.api.sources import HelmRepository
from helmrunner.sources import credentials, errors, urls
from helmrunner.sources.http import Access, StatusError, UntrustedCertificate
from helmrunner.sources.logins import UserLogins, repositories
from helmrunner.sources.logins.files import Unusable
from helmrunner.sources.logins.hidden import Hidden
from helmrunner.sources.lookup import Lookup

T = TypeVar("T")


@dataclass(frozen=True)
class RepositoryAccess:
    repository: HelmRepository
    own: Access
    """From the source's Secrets and URL."""
    added: repositories.AddedRepository | None = None
    """The user's entry, if it fills a gap in `own`."""
    notes: tuple[str, ...] = ()

    @classmethod
    async def of(
        cls, lookup: Lookup, repository: HelmRepository, logins: UserLogins | None
    ) -> "RepositoryAccess":
        namespace = repository.metadata.namespace
        hidden = Hidden(lookup, namespace, logins)
        spec = (await hidden.without(repository, "secret_ref", "cert_secret_ref")).spec
        own = await credentials.http_access(
            lookup,
            namespace,
            secret=spec.secret_ref.name if spec.secret_ref else "",
            cert_secret=spec.cert_secret_ref.name if spec.cert_secret_ref else "",
        )
        own, added = replace(own, login=own.login or urls.login(spec.url)), None
        has_login = bool(spec.secret_ref or own.login)
        if logins and (hidden.notes or not has_login):
            try:
                added = await repositories.find(spec.url)
            except Unusable as error:
                hidden.notes.append(str(error))
            else:
                login = None if has_login else added.access.login
                added = replace(added, access=replace(added.access, login=login))
        return cls(repository, own, added, tuple(hidden.notes))

    def anonymous(self) -> Access:
        return self._for(None).anonymous()

    async def send(self, url: str, request: Callable[[Access], Awaitable[T]]) -> T:
        try:
            return await request(self._for(url))
        except StatusError as error:
            if error.status not in (401, 403, 404):
                raise
            if self.added and self.added.access.login:
                # The user's login may have expired, and the repository may be public.
                with contextlib.suppress(errors.SourceError):
                    return await request(replace(self._for(url), login=None))
            has_other_cause = error.status == 404 and not self.added
            message = str(error) if has_other_cause else self._explained(error)
            raise StatusError(message, error.status, []) from None
        except UntrustedCertificate as error:
            raise UntrustedCertificate(error.reason, self._explained(error)) from None

    def _for(self, url: str | None) -> Access:
        spec, own = self.repository.spec, self.own
        is_own = url is None or urls.origin(spec.url).covers(urls.origin(url))
        own = own if is_own or spec.pass_credentials else own.anonymous()
        if self.added is None:
            return own
        # Only the user's own entry can send the user's login to another host.
        access = self.added.access
        access = access if is_own or self.added.pass_credentials else access.anonymous()
        return replace(own if own.tls else access, login=own.login or access.login)

    def _explained(self, error: errors.SourceError) -> str:
        used = [f"your entry {self.added.place} was used"] if self.added else []
        why = "; ".join([*self.notes, *used])
        return f"{error} ({why})" if why else str(error)
