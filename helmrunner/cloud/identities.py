"""Decides whose cloud identity an object gets, and caches its credentials."""

from dataclasses import dataclass
from typing import Self

from helmrunner.cloud.errors import CloudError
from helmrunner.kube.client import KubeClient


@dataclass(frozen=True, kw_only=True)
class Request:
    """What an object's spec asks for."""

    provider: str
    namespace: str
    service_account: str = ""
    proxy: str = ""


class Identities:
    @classmethod
    def of_user(cls, kube: KubeClient | None) -> Self:
        """For a command: whatever the SDKs find for the user who runs it."""
        return cls()

    async def registry_login(self, request: Request, host: str) -> tuple[str, str]:
        """A user name and a password that are valid now, and the same ones while they last."""
        raise CloudError("cloud identities are not available", retryable=False)

    def forget(self, request: Request, host: str) -> None:
        """Drops the cached credentials, after `host` has refused them."""
