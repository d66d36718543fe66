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
