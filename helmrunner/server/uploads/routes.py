"""The routes that take local files, and answer with a diff or with manifests."""

import asyncio
import contextlib
import functools
import hashlib
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn, TypeVar

from fastapi import APIRouter, Depends, Header, Query, Request
from starlette.requests import ClientDisconnect

from helmrunner.api.resources import Key, Object
from helmrunner.concurrency.tasks import first_to_finish
from helmrunner.concurrency.user_limiter import counted
from helmrunner.errors import InputError
from helmrunner.kube.errors import KubeError
from helmrunner.operations.upload import archive
from helmrunner.operations.upload.archive import MAX_PACKED_BYTES, BadUpload, UploadTooLarge
from helmrunner.server import context, models
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.http import middleware
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.diffs import Diff
from helmrunner.server.uploads import contents
from helmrunner.server.uploads.preview import UploadPreviewer
from helmrunner.sources.files import temp_dirs

AT_ONCE = 4
AT_ONCE_PER_USER = 2
RECEIVING_SECONDS = 120
PREVIEWING_SECONDS = 600

T = TypeVar("T")
_GZIP = {"application/gzip": {"schema": {"type": "string", "format": "binary"}}}
ARCHIVE = {"requestBody": {"required": True, "content": _GZIP}}
_log = logging.getLogger(__name__)

router = APIRouter(prefix="/previews", tags=["previews"])


class Diffs(models.Body):
    differs: bool
    releases: Sequence[Diff]
    notes: Sequence[str]
    """What the files were laid over."""


class Rendered(models.Body):
    namespace: str
    name: str
    objects: Sequence[Object]
    warnings: Sequence[str]
    errors: Sequence[str]


class Renderings(models.Body):
    releases: Sequence[Rendered]
    notes: Sequence[str]


@dataclass(eq=False, repr=False)
class UploadRequest:
    """One upload, from its headers to the removal of its files."""

    request: Request
    server: context.Server
    caller: context.Authenticated
    namespace: Annotated[str | None, Query(pattern=context.NAME)] = None
    name: Annotated[str | None, Query(pattern=context.NAME)] = None
    content_digest: Annotated[str, Header(description="sha-256=:BASE64:")] = ""

    def __post_init__(self) -> None:
        self._wanted = Key(self.namespace or "default", self.name or "")
        self._digests = [each.strip() for each in self.content_digest.split(",")]

    async def answer(self, work: Callable[[UploadPreviewer], Awaitable[T]]) -> T:
        await self._authorize()
        return await self.unpacked(functools.partial(self._preview, work))

    async def unpacked(self, work: Callable[[Path, archive.UploadOptions], Awaitable[T]]) -> T:
        """Receives the upload, and runs `work` on its folder. The caller must be authorized."""
        running, user = self.server.uploads, self.caller.user.name
        if running.total() >= AT_ONCE or running[user] >= AT_ONCE_PER_USER:
            message = "the server is busy with other uploads; try again"
            raise HttpError(429, message, {"Retry-After": "2"})
        try:
            with counted(running, user):
                async with temp_dirs.folder() as folder:
                    await self._receive(folder / "packed")
                    return await first_to_finish(_unpack(folder, work), self._abandoned())
        except UploadTooLarge as error:
            raise HttpError(413, str(error)) from None
        except BadUpload as error:
            raise HttpError(400, str(error)) from None
        except (HttpError, InputError, KubeError):
            raise
        except Exception as error:
            # The error's message may quote the files, so only its type and frames are logged.
            kind, frames = type(error).__name__, traceback.format_tb(error.__traceback__)
            _log.error("an upload failed with %s\n%s", kind, "".join(frames))
            raise HttpError(500, f"the server failed with {kind}; its log says more") from None

    async def _authorize(self) -> None:
        """Requires permission in some namespace. Each release is authorized after unpacking."""
        authorizer, user = self.server.authorizer, self.caller.user
        if not (self.namespace or self.name):
            known = {key.namespace for key in self.server.releases.releases}
            if await authorizer.namespaces(user, Permission.MANIFESTS, known):
                return
        await authorizer.require(user, Permission.MANIFESTS, self._wanted)

    async def _receive(self, packed: Path) -> None:
        middleware.allow_body(self.request, MAX_PACKED_BYTES)
        size, state = 0, hashlib.sha256()
        try:
            async with asyncio.timeout(RECEIVING_SECONDS):
                async for chunk in self.request.stream():
                    size += await temp_dirs.run_in_thread(_append, packed, chunk)
                    state.update(chunk)
        except ClientDisconnect:
            raise BadUpload(archive.cut_off(size)) from None
        except TimeoutError:
            raise HttpError(408, f"the upload stalled after {size} bytes") from None
        except HttpError:
            limit = MAX_PACKED_BYTES >> 20
            raise UploadTooLarge(f"the upload is larger than {limit} MiB") from None
        if not size:
            raise BadUpload("the upload is empty")
        if not any(each.startswith("sha-256=") for each in self._digests):
            raise BadUpload("the upload needs the header Content-Digest: sha-256=:BASE64:")
        if archive.digest_header(state.digest()) not in self._digests:
            if await temp_dirs.run_in_thread(archive.is_cut_off, packed):
                raise BadUpload(archive.cut_off(size))
            raise BadUpload("the upload does not match its checksum; it was changed on the way")

    async def _preview(
        self,
        work: Callable[[UploadPreviewer], Awaitable[T]],
        unpacked: Path,
        options: archive.UploadOptions,
    ) -> T:
        server, kube = self.server, self.caller.kube
        kustomize = server.reader.runner.context.programs.kustomize
        wanted, user = self._wanted, self.caller.user
        upload = await contents.read(unpacked, options, wanted, kube=kube, kustomize=kustomize)
        for release in upload.releases:
            # A release with problems is only reported, and its namespace may be a placeholder.
            if (release.resource.kind, release.key) not in upload.given.problems:
                await server.authorizer.require(user, Permission.MANIFESTS, release.key)
        async with UploadPreviewer(server, kube, upload, unpacked.parent) as previews:
            return await work(previews)

    async def _abandoned(self) -> NoReturn:
        """Raises once the client has gone or the time is up, which cancels the preview."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PREVIEWING_SECONDS):
                while (await self.request.receive())["type"] != "http.disconnect":
                    pass
        raise HttpError(504, f"the preview had not finished after {PREVIEWING_SECONDS} seconds")


async def _unpack(folder: Path, work: Callable[[Path, archive.UploadOptions], Awaitable[T]]) -> T:
    unpacked = folder / "upload"
    options = await temp_dirs.run_in_thread(archive.unpack, folder / "packed", unpacked)
    return await work(unpacked, options)


def _append(path: Path, chunk: bytes) -> int:
    with path.open("ab") as file:
        return file.write(chunk)


@router.post("/diff", openapi_extra=ARCHIVE)
async def diff_upload(exchange: Annotated[UploadRequest, Depends()]) -> Diffs:
    """What the uploaded files would change in the cluster."""

    async def work(previews: UploadPreviewer) -> Diffs:
        found = [Diff.of(each) for each in await previews.diffs()]
        return Diffs(differs=any(e.differs for e in found), releases=found, notes=previews.notes)

    return await exchange.answer(work)


@router.post("/render", openapi_extra=ARCHIVE)
async def render_upload(exchange: Annotated[UploadRequest, Depends()]) -> Renderings:
    """The manifests that the uploaded files would release, with secrets masked."""

    async def work(previews: UploadPreviewer) -> Renderings:
        found = [
            Rendered(**e.key._asdict(), objects=e.objects, warnings=e.warnings, errors=e.errors)
            for e in await previews.renderings()
        ]
        return Renderings(releases=found, notes=previews.notes)

    return await exchange.answer(work)
