"""Reads the body of a response, within a limit."""

import asyncio
import email.utils
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from helmrunner.sources import errors, urls

_WRITE_BYTES = 2**20


@dataclass(frozen=True)
class Response:
    modified: bool
    """False when the server confirmed the copy that `unless` described."""
    validators: dict[str, str]
    """The headers to pass as `unless` next time."""


@dataclass(frozen=True)
class Document:
    body: bytes = field(repr=False)
    headers: Mapping[str, str]
    next_url: str
    """The next page, if the server names one."""


async def chunks(response: aiohttp.ClientResponse, max_bytes: int) -> AsyncIterator[bytes]:
    request = f"{response.method} {urls.redact(str(response.url))}"
    too_large = errors.failed(f"{request}: larger than the limit of {max_bytes >> 20} MiB")
    if (response.content_length or 0) > max_bytes:
        raise too_large
    size = 0
    async for chunk in response.content.iter_chunked(_WRITE_BYTES):
        size += len(chunk)
        if size > max_bytes:
            raise too_large
        yield chunk


async def save(response: aiohttp.ClientResponse, path: Path, max_bytes: int) -> None:
    pending = bytearray()
    with path.open("wb") as file:
        async for chunk in chunks(response, max_bytes):
            pending += chunk
            if len(pending) >= _WRITE_BYTES:
                await asyncio.to_thread(file.write, pending)
                pending = bytearray()
        await asyncio.to_thread(file.write, pending)


def validators(response: aiohttp.ClientResponse) -> dict[str, str]:
    if etag := response.headers.get("ETag"):
        return {"If-None-Match": etag}
    modified = response.headers.get("Last-Modified", "")
    changed = email.utils.parsedate(modified)
    sent = email.utils.parsedate(response.headers.get("Date", ""))
    # Skip a date in the current second, as another change within it would go unnoticed.
    return {"If-Modified-Since": modified} if changed and sent and changed < sent else {}
