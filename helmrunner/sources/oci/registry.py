"""Reads tags, manifests and blobs from a registry, and checks them against their digests."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import cache, errors, urls
from helmrunner.sources.http import Document, Http, StatusError
from helmrunner.sources.oci import manifests, reference
from helmrunner.sources.oci.identity import Identity
from helmrunner.sources.oci.manifests import Descriptor, Manifest
from helmrunner.sources.oci.reference import Repository
from helmrunner.sources.oci.session import Session

MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_LISTING_BYTES = 32 * 2**20
MAX_PAGES = 2000
_MAX_INDEX_DEPTH = 4
_MANIFEST_MEMORY_BYTES = 8 * 2**20


class _Tags(manifests.RegistryModel):
    tags: list[str] = []  # noqa: RUF012 (pydantic copies it)


class Registries:
    """The sessions and caches of all sources. Keys include the session, to separate identities."""

    def __init__(self, http: Http) -> None:
        self.http = http
        self.manifests: LRU[bytes] = LRU(_MANIFEST_MEMORY_BYTES)
        self.listings: SingleFlight[list[str]] = SingleFlight()
        self.resolutions: SingleFlight[str] = SingleFlight()
        self._sessions: LRU[Session] = LRU(5000)

    async def close(self) -> None:
        await self.listings.cancel()
        await self.resolutions.cancel()

    def connect(
        self, repository: Repository, identity: Identity, *, insecure: bool, timeout: float
    ) -> "RemoteRepository":
        key = (repository, identity, insecure)
        if (session := self._sessions.get(key)) is None:
            session = Session(self.http, repository, identity, insecure=insecure)
            self._sessions.put(key, session)
        return RemoteRepository(self, repository, session, timeout)


@dataclass(eq=False)
class RemoteRepository:
    """One repository of a registry."""

    shared: Registries
    repository: Repository
    session: Session
    timeout: float
    on_tags: Callable[[list[str]], object] | None = None
    """Is given each list of tags."""

    @contextlib.asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Bounds a whole pull, however many requests it takes."""
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except TimeoutError:
            message = f"{self.repository}: timed out after {self.timeout:g}s"
            raise errors.TransientError(errors.FAILED, message) from None

    async def tags(self) -> list[str]:
        async def read() -> list[str]:
            async with self.deadline():
                pages = await self._pages(_Tags, "tags/list?n=1000", "tag list")
            return [tag for page in pages for tag in page.tags if reference.TAG.fullmatch(tag)]

        tags = await self.shared.listings.share_next((self.session, self.timeout), read)
        if self.on_tags:
            self.on_tags(tags)
        return tags

    async def resolve(self, tag: str) -> str:
        """The digest that the tag has now. Registries do not count a HEAD as a pull."""

        async def ask() -> str:
            try:
                head = await self._read(f"manifests/{tag}", method="HEAD")
                digest = head.headers.get("Docker-Content-Digest", "")
                if reference.DIGEST.fullmatch(digest):
                    return digest
            except StatusError as error:
                if error.status in (401, 404):
                    raise
            body = (await self._read(f"manifests/{tag}")).body
            digest = manifests.digest_of(body)
            self.shared.manifests.put((self.session, digest), body, weight=len(body))
            return digest

        return await self.shared.resolutions.share_next((self.session, self.timeout, tag), ask)

    async def manifest(self, digest: str) -> Manifest:
        if (body := self.shared.manifests.get((self.session, digest))) is None:
            body = await self._read_checked("manifests", digest)
            self.shared.manifests.put((self.session, digest), body, weight=len(body))
        return await asyncio.to_thread(manifests.parse, Manifest, body, "manifest")

    async def image(self, digest: str) -> Manifest:
        """The manifest, or the one that an index leads to."""
        for _ in range(_MAX_INDEX_DEPTH):
            manifest = await self.manifest(digest)
            if not manifest.manifests:
                return manifest
            digest = manifest.default_child().digest
        raise errors.failed("the image indexes are nested too deeply")

    async def tagged(self, tag: str) -> Manifest | None:
        try:
            return await self.manifest(await self.resolve(tag))
        except StatusError as error:
            if error.status != 404:
                raise
        return None

    async def referrers(self, digest: str) -> list[Descriptor]:
        """Lists a digest's referrers by the referrers API, or else by the fallback tag."""
        try:
            pages = await self._pages(Manifest, f"referrers/{digest}", "list of referrers")
        except StatusError:
            pages = []
        if found := [child for page in pages for child in page.manifests]:
            return found
        index = await self.tagged(digest.replace(":", "-")[:71])
        return index.manifests if index else []

    async def small_blob(self, digest: str) -> bytes:
        return await self._read_checked("blobs", digest)

    async def download(self, digest: str, destination: Path, *, max_bytes: int) -> cache.Stored:
        url = f"{await self.session.base_url(self.timeout)}blobs/{reference.checked_digest(digest)}"
        http, timeout = self.shared.http, self.timeout
        download = functools.partial(http.download, url, destination, max_bytes=max_bytes)
        await self.session.send(lambda access: download(access=access, timeout=timeout), timeout)
        return await cache.measure(destination, expected=digest)

    async def _read_checked(self, folder: str, digest: str) -> bytes:
        body = (await self._read(f"{folder}/{reference.checked_digest(digest)}")).body
        if (found := manifests.digest_of(body, like=digest)) != digest:
            raise errors.failed(f"digest mismatch: expected {digest}, downloaded {found}")
        return body

    async def _pages(self, model: type[manifests.W], path: str, what: str) -> list[manifests.W]:
        pages, room = [], MAX_LISTING_BYTES
        for _ in range(MAX_PAGES):
            page = await self._read(path, max_bytes=MAX_LISTING_BYTES)
            if (room := room - len(page.body)) < 0:
                break
            pages.append(await asyncio.to_thread(manifests.parse, model, page.body, what))
            if not (path := page.next_url):
                return pages
        limits = f"{MAX_PAGES} pages or {MAX_LISTING_BYTES >> 20} MiB"
        raise errors.failed(f"the {what} is longer than {limits}")

    async def _read(
        self, path: str, *, method: str = "GET", max_bytes: int = MAX_DOCUMENT_BYTES
    ) -> Document:
        base = await self.session.base_url(self.timeout)
        url = urls.join(base, path)
        if not urls.origin(base).covers(urls.origin(url)):
            message = f"the registry continues a list on another host: {urls.redact(url)}"
            raise errors.failed(message)
        accept = manifests.ACCEPTED if path.startswith("manifests/") else "*/*"
        http, timeout = self.shared.http, self.timeout
        read = functools.partial(http.read, url, method=method, accept=accept, max_bytes=max_bytes)
        return await self.session.send(lambda access: read(access=access, timeout=timeout), timeout)
