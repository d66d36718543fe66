"""Fetches the files of a Bucket."""

import asyncio
import hashlib
from collections.abc import Iterator
from pathlib import Path

from helmrunner.api.sources import Artifact, Bucket
from helmrunner.cloud.identities import Identities
from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.single_flight import SingleFlight
from helmrunner.sources import errors
from helmrunner.sources.bucket.client import Client, Listed
from helmrunner.sources.bucket.logins import Logins, as_source_error
from helmrunner.sources.bucket.s3 import BucketClient
from helmrunner.sources.cache import Cache, OpenedFile, Scope, Stored
from helmrunner.sources.files import archive, ignore, temp_dirs
from helmrunner.sources.http import Http, StatusError
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.provider import Pulled

BUCKET_OPERATION_FAILED = "BucketOperationFailed"
_DOWNLOADS_AT_ONCE = 8
_ATTEMPTS = 3


class Buckets:
    def __init__(
        self, lookup: Lookup, files: Cache, http: Http, cloud: Identities | None = None
    ) -> None:
        self._logins = Logins(lookup, http, cloud or Identities())
        self._files = files
        self._digests: LRU[str] = LRU()
        self._downloads: SingleFlight[Stored | None] = SingleFlight()

    async def close(self) -> None:
        await self._downloads.cancel()

    async def fetch(self, source: Bucket) -> Pulled:
        with as_source_error():
            client, principal = await self._logins.client(source)
        name = source.spec.bucket_name
        with (
            errors.step(f"failed to fetch the bucket '{name}'", reason=BUCKET_OPERATION_FAILED),
            as_source_error(errors.FAILED),
        ):
            try:
                async with asyncio.timeout(client.timeout):
                    if isinstance(client, BucketClient):
                        client = await client.with_region()
                    for _ in range(_ATTEMPTS):
                        objects = await _select(client, source)
                        if file := await self._obtain(client, source, objects):
                            summary = f"stored {len(objects)} files from the bucket '{name}'"
                            return Pulled(_revision(objects), file, summary=summary)
            except TimeoutError:
                raise errors.failed(f"timed out after {client.timeout:g}s") from None
            except StatusError as error:
                if principal and error.status in (400, 401, 403):
                    self._logins.cloud.forget_bucket(principal)
                absent = error.status == 404
                hint = "; the bucket does not exist" if absent else client.hint(error.status)
                raise errors.SourceError(error.reason, f"{error}{hint}") from None
            raise errors.failed("its objects keep changing while they are read")

    def open(self, source: Bucket, artifact: Artifact) -> OpenedFile:
        async def restore() -> None:
            if (await self.fetch(source)).file.digest != artifact.digest:
                message = f"the bucket no longer holds the revision '{artifact.revision}'"
                raise errors.SourceError(BUCKET_OPERATION_FAILED, message)

        return self._files.open(self._scope(source), artifact.digest, restore)

    def _scope(self, source: Bucket) -> Scope:
        """Public buckets share files by address. Others belong to one object and its identity."""
        spec, identity = source.spec, self._logins.identity_of(source)
        references = (spec.secret_ref, spec.cert_secret_ref, spec.proxy_secret_ref)
        secrets = [reference and reference.name for reference in references]
        owner = (source.key, source.metadata.uid, secrets) if identity or any(secrets) else None
        address = source.kind, spec.endpoint, spec.insecure, spec.bucket_name
        return Scope.of(*address, owner, *(identity or ()))

    async def _obtain(self, client: Client, source: Bucket, objects: list[Listed]) -> Stored | None:
        """The archive of the objects, or None if one changed after it was listed."""
        scope, revision = self._scope(source), await asyncio.to_thread(_revision, objects)
        old = source.status.artifact
        current = old.digest if old and old.revision == revision else None
        digest = self._digests.get((scope, revision)) or current
        if digest and (file := await self._files.stored(scope, digest)):
            return file

        async def download() -> Stored | None:
            # The download has its own deadline, because it outlives a caller that gives up.
            async with asyncio.timeout(client.timeout), temp_dirs.folder() as directory:
                paths = await temp_dirs.run_in_thread(_create_files, directory, objects)
                await _download_all(client, iter(zip(objects, paths, strict=True)))
                if not set(objects) <= set(await _select(client, source)):
                    return None
                file = await self._files.create(scope, lambda path: archive.pack(directory, path))
            self._digests.put((scope, revision), file.digest)
            return file

        return await self._downloads.share((scope, revision), download)


async def _select(client: Client, source: Bucket) -> list[Listed]:
    async with temp_dirs.folder() as directory:
        path = directory / ignore.FILE
        found = await client.download(ignore.FILE, path, max_bytes=ignore.MAX_RULES_BYTES)
        text = path.read_text("utf-8-sig", errors="replace") if found else ""
    ignored = await asyncio.to_thread(ignore.for_bucket, text, source.spec.ignore)
    counter = archive.SizeCounter()

    def kept(page: list[Listed]) -> list[Listed]:
        files = [each for each in page if not each.key.endswith("/") and each.key != ignore.FILE]
        files = [each for each in files if not ignored(each.key)]
        for each in files:
            counter.add(each.size)
        return files

    objects = []
    async for page in client.pages(source.spec.prefix):
        objects += await asyncio.to_thread(kept, page)
    return objects


def _revision(objects: list[Listed]) -> str:
    lines = "".join(f"{each.key} {each.etag}\n" for each in sorted(objects))
    return f"sha256:{hashlib.sha256(lines.encode()).hexdigest()}"


def _create_files(directory: Path, objects: list[Listed]) -> list[Path]:
    paths = [directory / archive.relative_path(each.key.lstrip("/")) for each in objects]
    for each, path in zip(objects, paths, strict=True):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
        except OSError as error:
            taken = isinstance(error, FileExistsError | NotADirectoryError)
            cause = "another object has its place" if taken else error.strerror
            message = f"the object {each.key[:200]!r} cannot be stored as a file: {cause}"
            raise errors.failed(message) from None
    return paths


async def _download_all(client: Client, pending: Iterator[tuple[Listed, Path]]) -> None:
    missing = []

    async def work() -> None:
        for each, path in pending:
            if not await client.download(each.key, path, max_bytes=max(each.size, 2**20)):
                missing.append(each.key)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_DOWNLOADS_AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if missing:
        raise errors.failed(f"the object {missing[0][:200]!r} is listed, but cannot be found")
