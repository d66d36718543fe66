"""The artifact cache: files on disk, found by scope and digest.

The folder is the only state, so processes can share it and anyone can wipe it. A file in use
has a shared `flock`, which keeps every process from evicting it.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import io
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from helmrunner.sources import errors
from helmrunner.sources.files import temp_dirs

DEFAULT_MAX_BYTES = 2**30
_INCOMING = "incoming-"
_ABANDONED_AFTER_SECONDS = 3600
_RESTORE_ATTEMPTS = 3
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_OWN_FILE = re.compile(r"[0-9a-f]{32}-sha\d+-[0-9a-f]+\.\w+")

OpenedFile = contextlib.AbstractAsyncContextManager[Path]


@dataclass(frozen=True)
class Stored:
    digest: str
    size: int


@dataclass(frozen=True)
class Scope:
    """A partition of the cache, shared only by sources that fetch in exactly the same way."""

    name: str
    suffix: str

    @classmethod
    def of(cls, *parts: object, suffix: str = ".tgz") -> "Scope":
        return cls(hashlib.sha256(repr(parts).encode()).hexdigest()[:32], suffix)


class Cache:
    def __init__(
        self, folder: Path, *, max_bytes: int = DEFAULT_MAX_BYTES, private: bool = False
    ) -> None:
        """A `private` cache reads the files of other caches in the folder, but they not its own."""
        self._private = private
        self._folder = folder
        self._max_bytes = max_bytes

    @contextlib.asynccontextmanager
    async def find(self, scope: Scope, digest: str) -> AsyncIterator[Path | None]:
        """The file, checked against its digest and kept from eviction; None if not there."""
        async with self._find(scope, digest) as (path, file):
            yield path if file else None

    @contextlib.asynccontextmanager
    async def _find(
        self, scope: Scope, digest: str
    ) -> AsyncIterator[tuple[Path, io.BufferedReader | None]]:
        for each in dict.fromkeys([self._own(scope), scope]):
            path = self._path(each, digest)
            if file := await asyncio.to_thread(_open_locked, path, digest):
                break
        with file or contextlib.nullcontext():
            yield path, file

    @contextlib.asynccontextmanager
    async def open(
        self, scope: Scope, digest: str, restore: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[Path]:
        """Like `find`, but on a miss `restore` must put the file back."""
        for attempt in range(_RESTORE_ATTEMPTS):
            if attempt:
                await restore()
            async with self.find(scope, digest) as path:
                if path:
                    yield path
                    return
        message = f"the cache in {self._folder} does not keep {digest}"
        raise errors.SourceError(errors.STORAGE_OPERATION_FAILED, message)

    async def stored(self, scope: Scope, digest: str) -> Stored | None:
        async with self._find(scope, digest) as (_, file):
            return Stored(digest, os.fstat(file.fileno()).st_size) if file else None

    @contextlib.contextmanager
    def incoming(self) -> Iterator[Path]:
        """An empty private file to fill and hand to `keep`. Otherwise it is removed."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(prefix=_INCOMING, dir=self._folder)
            os.close(descriptor)
            try:
                yield Path(name)
            finally:
                Path(name).unlink(missing_ok=True)
        except OSError as error:
            message = f"cannot write to the cache in {self._folder}: {error.strerror}"
            raise errors.TransientError(errors.STORAGE_OPERATION_FAILED, message) from error

    async def keep(self, scope: Scope, incoming: Path, digest: str) -> None:
        await asyncio.to_thread(self._keep, incoming, self._path(self._own(scope), digest))

    async def create(self, scope: Scope, write: Callable[[Path], None]) -> Stored:
        """Calls `write` in a thread to fill a new file, and keeps that under its digest."""
        with self.incoming() as path:
            await temp_dirs.run_in_thread(write, path)
            file = await measure(path)
            await self.keep(scope, path, file.digest)
        return file

    def _keep(self, incoming: Path, path: Path) -> None:
        with incoming.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            try:
                # Link instead of renaming, which would replace a copy that a reader has locked.
                os.link(incoming, path)
            except FileExistsError:
                pass
            except OSError:
                incoming.replace(path)
            self._evict(keep=path)

    def _evict(self, *, keep: Path) -> None:
        files, abandoned_before = [], time.time() - _ABANDONED_AFTER_SECONDS
        for path in self._folder.iterdir():
            with contextlib.suppress(OSError):
                stat = path.stat()
                if _OWN_FILE.fullmatch(path.name):
                    files.append((stat.st_mtime_ns, stat.st_size, path))
                elif path.name.startswith(_INCOMING) and stat.st_mtime < abandoned_before:
                    path.unlink()
        excess = sum(size for _, size, _ in files) - self._max_bytes
        for _, size, path in sorted(files):
            if excess <= 0:
                return
            if path != keep:
                with contextlib.suppress(OSError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
                    excess -= size

    def _own(self, scope: Scope) -> Scope:
        return Scope.of("private", scope.name, suffix=scope.suffix) if self._private else scope

    def _path(self, scope: Scope, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            message = f"'{digest[:150]}' is not a sha256, sha384 or sha512 digest"
            raise errors.failed(message, retryable=False)
        return self._folder / f"{scope.name}-{digest.replace(':', '-')}{scope.suffix}"


async def measure(path: Path, *, expected: str = "") -> Stored:
    """The file's digest and size. Raises if the digest is not the `expected` one."""

    def read() -> Stored:
        with path.open("rb") as file:
            return Stored(_digest(file, like=expected or "sha256:"), path.stat().st_size)

    found = await asyncio.to_thread(read)
    if expected and found.digest != expected:
        raise errors.DigestMismatch(expected, f"downloaded {found.digest}")
    return found


def _digest(file: io.BufferedReader, *, like: str) -> str:
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


def _open_locked(path: Path, digest: str) -> io.BufferedReader | None:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            fcntl.flock(file, fcntl.LOCK_SH)
            if _digest(file, like=digest) == digest:
                os.utime(path)  # Marks it as recently used, and fails if it was just evicted.
                stack.pop_all()
                return file
        except FileNotFoundError:
            return None
        except OSError:
            pass
    with contextlib.suppress(OSError):
        path.unlink()
    return None
