"""The credentials that are presented to a registry."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from helmrunner.sources.http import ANONYMOUS, Access


class Fallback(Protocol):
    """Offers other credentials after a refusal. It is part of a session's key, so it must hash."""

    def after(self, refused: "Identity", notes: list[str]) -> AsyncIterator["Identity"]:
        """The identities to try in turn. It adds to `notes` where it found none, and why."""


@dataclass(frozen=True)
class Identity:
    access: Access = ANONYMOUS
    refresh_token: str = field(default="", repr=False)
    """Docker's `identitytoken`, which the token service trades for an access token."""
    label: str = "the credentials"
    """What a refusal calls them, in the plural."""
    from_cloud: bool = False
    """A cloud's token opens more than the registry, so it stays on that host, and on HTTPS."""
    fallbacks: tuple[Fallback, ...] = ()
    notes: tuple[str, ...] = ()
    """Why the source's own credentials are not used."""

    @property
    def has_credentials(self) -> bool:
        return bool(self.access.login or self.access.token or self.refresh_token)

    def over(self, connection: Access) -> "Identity":
        """These credentials, with the certificates and the proxy of `connection`."""
        access = replace(connection, login=self.access.login, token=self.access.token)
        return replace(self, access=access)
