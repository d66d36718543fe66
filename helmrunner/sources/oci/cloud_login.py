"""The registry login of a source whose `provider` is a cloud."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.identities import Identities, Request
from helmrunner.sources import errors
from helmrunner.sources.http import Access
from helmrunner.sources.oci.identity import Identity


@dataclass(frozen=True)
class CloudLogin:
    cloud: Identities | None
    request: Request
    host: str
    connection: Access
    timeout: float

    async def identity(self) -> Identity:
        provider = self.request.provider
        if self.cloud is None:
            raise _refused(f"the provider {provider} is not available here; use a secretRef")
        if self.connection.can_be_intercepted:
            raise _refused(
                f"the provider {provider} cannot be used with both certSecretRef and "
                "proxySecretRef, since that proxy could read the token"
            )
        try:
            async with asyncio.timeout(self.timeout):
                login = await self.cloud.registry_login(self.request, self.host)
        except CloudError as error:
            raise _refused(str(error), retryable=error.retryable) from None
        except TimeoutError:
            message = f"{provider} gave no credentials within {self.timeout:g}s"
            raise _refused(message, retryable=True) from None
        access = replace(self.connection, login=login)
        return Identity(access, label=f"the {provider} credentials", from_cloud=True)

    async def after(self, refused: Identity, notes: list[str]) -> AsyncIterator[Identity]:
        """New credentials, once: those in the cache may have been revoked."""
        if self.cloud and refused.from_cloud:
            self.cloud.forget(self.request, self.host)
        try:
            renewed = await self.identity()
        except errors.SourceError as error:
            notes.append(str(error))
        else:
            yield renewed


def _refused(message: str, *, retryable: bool = False) -> errors.SourceError:
    return errors.SourceError(errors.AUTHENTICATION_FAILED, message, retryable=retryable)
