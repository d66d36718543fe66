"""Writes tar archives reproducibly, and reads untrusted ones within limits. Both block."""

import io
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

MAX_HEADER_BYTES = 2**20
_CHUNK_BYTES = 2**18
_DAMAGED_HEADERS = tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError  # type: ignore[attr-defined]
_EXTENDED_HEADERS = (
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
)


class HeaderTooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(f"a header of more than {MAX_HEADER_BYTES >> 20} MiB")


class StrictHeader(tarfile.TarInfo):
    """Refuses what Go's reader refuses: a damaged header, and one that is too large."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except _DAMAGED_HEADERS as error:
            # tarfile takes these for the end of the archive, and so would drop the other files.
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        """tarfile's hook for subclasses. It then reads an extended header whole."""
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise HeaderTooLarge
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def write(
    stream: io.RawIOBase | io.BufferedIOBase,
    files: Iterable[tuple[str, bytes | Path]],
    *,
    pax_headers: Mapping[str, str] | None = None,
) -> None:
    """Stores no times or owners, and of a file's mode only whether it is executable."""
    with tarfile.open(fileobj=stream, mode="w", pax_headers=pax_headers, encoding="utf-8") as tar:
        for name, content in files:
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                found = content.stat()
                member.size, member.mode = found.st_size, normal_mode(found.st_mode)
                with content.open("rb") as file:
                    tar.addfile(member, file)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def normal_mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644


class Extractor:
    """Reads an uncompressed stream once, forwards. The caller checks each member's name and size.

    `check_offset` gets each position before it is reached, and raises to stop a decompression bomb.
    """

    def __init__(self, stream: io.BufferedIOBase, check_offset: Callable[[int], None]) -> None:
        self._stream = _BoundedStream(stream, check_offset)
        self._tar = tarfile.TarFile(fileobj=self._stream, encoding="utf-8", tarinfo=StrictHeader)
        self.pax_headers = self._tar.pax_headers

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        while member := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header.
            yield member

    def extract(self, member: tarfile.TarInfo, path: Path, *, overwrite: bool) -> None:
        """Writes the current member, which must be a folder or a regular file."""
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.isfile() and (content := self._tar.extractfile(member)):
            with path.open("wb" if overwrite else "xb") as file:
                shutil.copyfileobj(content, file, _CHUNK_BYTES)

    def read_to_end(self) -> None:
        """Makes a gzip stream reach its checksum, which alone shows that nothing is missing."""
        while self._stream.read(_CHUNK_BYTES):
            pass


class _BoundedStream(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, check_offset: Callable[[int], None]) -> None:
        self._stream = stream
        self._check_offset = check_offset

    def read(self, size: int = -1) -> bytes:
        self._check_offset(self.tell())
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        # A negative size makes tarfile seek back, and read the same members without end.
        if whence or offset < self.tell() - 1:
            raise tarfile.ReadError("a member has an invalid size")
        self._check_offset(offset)
        return self._stream.seek(offset)

    def tell(self) -> int:
        return self._stream.tell()
