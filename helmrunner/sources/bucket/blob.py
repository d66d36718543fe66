"""Lists and reads the blobs of one Azure container, through azure-storage-blob."""

import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import yarl

from helmrunner.cloud import sdk
from helmrunner.concurrency import threads
from helmrunner.sources import errors
from helmrunner.sources.bucket.client import Listed, is_found
from helmrunner.sources.http import StatusError

T = TypeVar("T")

_CHUNK_BYTES = 4 * 2**20


@dataclass(frozen=True, kw_only=True)
class BlobClient:
    """It takes one of `token`, `account_key` and `signature`."""

    endpoint: yarl.URL
    container: str
    timeout: float
    proxy: str = field(repr=False)
    token: str = field(default="", repr=False)
    account_key: str = field(default="", repr=False)
    signature: str = field(default="", repr=False)

    async def pages(self, prefix: str) -> AsyncIterator[list[Listed]]:
        marker = None

        def read(container: Any) -> tuple[list[Listed], str | None]:
            pages = container.list_blobs(name_starts_with=prefix or None).by_page(marker)
            # Flux's revision has each ETag in quotes, as a download gives it.
            found = [Listed(e.name, '"' + e.etag.strip('"') + '"', e.size) for e in next(pages)]
            return found, pages.continuation_token

        while True:
            objects, marker = await self._call(read)
            yield objects
            if not marker:
                return

    async def download(self, key: str, destination: Path, *, max_bytes: int) -> bool:
        def read(container: Any) -> None:
            for chunk in container.download_blob(key, decompress=False).chunks():
                if file.tell() + len(chunk) > max_bytes:
                    raise ValueError(f"{key[:200]!r} is larger than {max_bytes >> 20} MiB")
                file.write(chunk)

        # Closing the file also ends the thread of a download that was cancelled.
        with destination.open("wb") as file:
            return await is_found(self._call(read))

    def hint(self, status: int) -> str:
        if status not in (401, 403):
            return ""
        return "; it needs the role Storage Blob Data Reader" if self.token else "; check the key"

    async def _call(self, work: Callable[[Any], T]) -> T:
        with sdk.errors_of("azure", (self.token, self.account_key, self.signature)):
            result = await threads.run(lambda: self._run(work))
        if isinstance(result, StatusError):
            raise result
        return result

    def _run(self, work: Callable[[Any], T]) -> T | StatusError:
        from azure.core.credentials import AccessToken
        from azure.core.exceptions import HttpResponseError
        from azure.core.pipeline.transport import RequestsTransport
        from azure.storage.blob import ContainerClient

        from helmrunner.cloud.session import Session

        credential: Any = None
        if self.token:
            token = AccessToken(self.token, int(time.time()) + 3600)
            credential = SimpleNamespace(get_token=lambda *_, **__: token)
        elif self.account_key:
            # An emulator has the account in its path.
            account = self.endpoint.name or str(self.endpoint.host).partition(".")[0]
            credential = {"account_name": account, "account_key": self.account_key}
        with Session(self.proxy, seconds=self.timeout, proxy_http=True) as session:
            container = ContainerClient(
                f"{self.endpoint}?{self.signature}",
                self.container,
                credential,
                transport=RequestsTransport(session=session, session_owner=False),
                retry_total=0,
                max_single_get_size=_CHUNK_BYTES,
                max_chunk_get_size=_CHUNK_BYTES,
            )
            try:
                return work(container)
            except HttpResponseError as error:
                if (status := error.status_code or 0) < 400:
                    raise ValueError("the answer is not one of Blob Storage") from None
                # The body is left out, since it may quote the signature.
                code = str(getattr(error.response, "headers", {}).get("x-ms-error-code", ""))
                cause = f"{status} {code[:80] if code.isalpha() else ''}".strip()
                return StatusError(f"GET {self.endpoint / self.container}: {cause}", status, [])


def endpoint_of(text: str) -> yarl.URL:
    try:
        url = yarl.URL(text.rstrip("/"))
    except ValueError:
        url = yarl.URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password:
        example = "https://ACCOUNT.blob.core.windows.net"
        raise errors.invalid_url(f"spec.endpoint must be a URL without a login, such as {example}")
    return url
