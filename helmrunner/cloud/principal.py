"""Whose credentials a provider is asked for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from helmrunner.cloud.errors import CloudError

METADATA_VARIABLE = "HELMRUNNER_CLOUD_METADATA"


@dataclass(frozen=True)
class Account:
    """A ServiceAccount, as it was last read."""

    namespace: str
    name: str
    uid: str
    annotations: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"ServiceAccount '{self.namespace}/{self.name}'"

    def annotation(self, name: str, pattern: str, example: str, *, optional: bool = False) -> str:
        value = dict(self.annotations).get(name, "")
        if (value or not optional) and not re.fullmatch(pattern, value, re.ASCII):
            raise CloudError(f"it needs the annotation {name}, in the form {example}")
        return value


@dataclass(frozen=True, kw_only=True)
class Principal:
    """With neither an account nor a Secret, it is this process. Only equal ones share a token."""

    provider: str
    account: Account | None = None
    audiences: tuple[str, ...] = ()
    """Of the account's token, in place of the provider's usual one."""
    secret: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    proxy: str = field(default="", repr=False)


@dataclass(frozen=True)
class Exchange:
    """One attempt to get credentials. It runs on a thread of its own."""

    principal: Principal
    metadata: bool
    """Whether the machine's metadata service may be asked."""
    request_token: Callable[[Account, Sequence[str]], str]
    secrets: list[str] = field(default_factory=list, repr=False)
    """What was sent to the provider, and must not come back in a message."""

    def account_token(self, audience: str) -> str:
        assert self.principal.account
        audiences = self.principal.audiences or (audience,)
        return self.hidden(self.request_token(self.principal.account, audiences))

    def hidden(self, secret: str) -> str:
        self.secrets.append(secret)
        return secret

    def require_metadata(self, problem: str) -> None:
        if not self.metadata:
            raise self.not_found(problem)

    def not_found(self, problem: str) -> CloudError:
        hint = f"; the metadata service is asked only with {METADATA_VARIABLE}=true"
        return CloudError(problem + ("" if self.metadata else hint))


def text_of(secret: Mapping[str, bytes], name: str) -> str:
    """A Secret's entry, without the byte order mark and the line break that an editor adds."""
    return secret.get(name, b"").decode("utf-8-sig", errors="replace").strip()
