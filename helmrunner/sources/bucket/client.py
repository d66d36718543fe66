"""What the clients of all storage services offer."""

from collections.abc import AsyncIterator, Awaitable
from pathlib import Path
from typing import NamedTuple, Protocol

from helmrunner.sources.http import StatusError


class Listed(NamedTuple):
    key: str
    etag: str
    size: int


class Client(Protocol):
    """Its methods raise StatusError when the service refuses."""

    @property
    def timeout(self) -> float: ...

    def pages(self, prefix: str) -> AsyncIterator[list[Listed]]: ...

    async def download(self, key: str, destination: Path, *, max_bytes: int) -> bool:
        """Returns False if there is no such object."""

    def hint(self, status: int) -> str:
        """What to check after that answer."""


async def is_found(download: Awaitable[object]) -> bool:
    try:
        await download
    except StatusError as error:
        if error.status != 404:
            raise
        return False
    return True
