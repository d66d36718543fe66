"""Lists and reads the objects of one Google Cloud Storage bucket."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import orjson

from helmrunner.sources import errors
from helmrunner.sources.bucket.client import Listed, is_found
from helmrunner.sources.http import Access, Http

HOST = "storage.googleapis.com"
URL = f"https://{HOST}"
_MAX_PAGE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class GcsClient:
    """Uses the JSON API, as Flux does: its ETags make the revision, and differ from the XML's."""

    http: Http
    bucket: str
    access: Access
    timeout: float

    async def pages(self, prefix: str) -> AsyncIterator[list[Listed]]:
        query = {"prefix": prefix, "fields": "items(name,etag,size),nextPageToken"}
        while True:
            url = f"{self._objects}?{urlencode(query, quote_via=quote)}"
            found = await self.http.read(
                url, max_bytes=_MAX_PAGE_BYTES, timeout=self.timeout, access=self.access
            )
            objects, query["pageToken"] = await asyncio.to_thread(_parse, found.body)
            yield objects
            if not query["pageToken"]:
                return

    async def download(self, key: str, destination: Path, *, max_bytes: int) -> bool:
        url = f"{self._objects}/{quote(key, safe='')}?alt=media"
        download = self.http.download(
            url, destination, max_bytes=max_bytes, timeout=self.timeout, access=self.access
        )
        return await is_found(download)

    def hint(self, status: int) -> str:
        return "; it needs storage.objects.list and storage.objects.get" if status == 403 else ""

    @property
    def _objects(self) -> str:
        return f"{URL}/storage/v1/b/{quote(self.bucket, safe='')}/o"


def _parse(body: bytes) -> tuple[list[Listed], str]:
    try:
        page = orjson.loads(body)
        objects = [Listed(e["name"], e["etag"], int(e["size"])) for e in page.get("items", [])]
        return objects, page.get("nextPageToken", "")
    except (AttributeError, LookupError, TypeError, ValueError):
        raise errors.failed("the answer is not a listing of Cloud Storage") from None
