"""An answer that an interceptor gives in place of the API server's."""

from dataclasses import dataclass
from typing import Self

from multidict import CIMultiDict

from helmrunner.helm.gateway.messages import Reply


@dataclass(frozen=True)
class Refusal:
    """A response with just the members that the gateway and the client use."""

    reply: Reply
    ok = False

    @classmethod
    def forbidden(cls, message: str) -> Self:
        return cls(Reply.forbidden(message))

    @classmethod
    def not_found(cls) -> Self:
        return cls(Reply.failure(404, "NotFound", "not found"))

    @property
    def status(self) -> int:
        return self.reply.status

    @property
    def headers(self) -> CIMultiDict[str]:
        return CIMultiDict(self.reply.headers)

    async def read(self) -> bytes:
        return self.reply.body
