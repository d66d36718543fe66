"""The bodies of signing in."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from helmrunner.server.models import Body, Options


class SignIn(Options):
    token: str = Field(repr=False)
    """A bearer token, or the secret of the link that `serve` has printed."""


class Session(Body):
    user: str
    groups: Sequence[str]
    method: Literal["cookie", "header"]
    """Signing out makes sense only with a cookie."""
    version: str
    provider: str = ""
    """The host of the OpenID provider, after single sign-on."""
    renew_in: float | None = None
    """The seconds after which `POST /session/oidc/renew` is due, if it ever is."""


class SingleSignOn(Body):
    enabled: bool
    provider: str = ""
    """The host of the OpenID provider."""
    url: str = ""
    """The only address of the page at which it works. Empty if any will do."""


class BeginSignOn(Options):
    ask_again: bool = False
    """Has the provider ask who is there, even if it knows."""


class ProviderRedirect(Body):
    url: str
    state: str


class ProviderAnswer(Options):
    """The query with which the provider has sent the browser back."""

    state: str = Field(default="", max_length=512)
    code: str = Field(default="", max_length=8192, repr=False)
    iss: str = Field(default="", max_length=2048)
    error: str = Field(default="", max_length=2048)
