"""Packs a tree of files into an artifact, and unpacks one. Call these in a thread."""

import contextlib
import gzip
import io
import json
import os
import shutil
import stat
import struct
import tarfile
import zlib
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from helmrunner.sources import errors
from helmrunner.sources.files import ignore, selection
from helmrunner.tools import tar

ARCHIVE_OPERATION_FAILED = "ArchiveOperationFailed"
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_ENTRIES = 100_000
MAX_DEPTH = 100
MAX_READ_BYTES = 4 * 2**30
"""The size limit of a source before its ignore rules apply."""
_MAX_EXCLUDED = 1000
_EXCLUDED_HEADER = "HELMRUNNER.excluded"
_BLOCK_BYTES = 65535
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"


def pack(
    directory: Path,
    destination: Path,
    *,
    ignored: Callable[[str], bool] | None = None,
    unwritten: Sequence[str] = (),
) -> None:
    """Packs a folder, to the same bytes on every machine. `ignored` gets each file's path.

    A link within the tree is stored as a copy of its target, so an artifact has only files.
    `unwritten` lists files for `excluded_by_default` that were never written to the folder.
    """
    walk = _Walk(directory.resolve(), ignored)
    files = list(walk.files(walk.root, "", ()))
    excluded = [*walk.excluded, *unwritten]
    note = {_EXCLUDED_HEADER: json.dumps(excluded[:_MAX_EXCLUDED])} if excluded else {}
    with destination.open("wb") as output, StoredGzip(output) as stream:
        tar.write(stream, files, pax_headers=note)


def pack_tree(
    directory: Path, spec_ignore: str | None, unwritten: list[str], destination: Path
) -> None:
    """Packs a checkout or an unpacked layer, leaving out what its ignore rules exclude."""
    rules = ignore.for_tree(directory, spec_ignore)
    pack(directory, destination, ignored=rules, unwritten=unwritten)


def copy_tree(
    directory: Path, destination: Path, ignored: ignore.Rules, skipped: Container[Path]
) -> dict[str, Path]:
    """Copies what `pack` would, without the `skipped` paths. Returns each name's real file."""
    walk = _Walk(directory.resolve(), ignored, skipped)
    names = dict(walk.files(walk.root, "", ()))
    destination.mkdir()
    for folder in {name.rpartition("/")[0] for name in names}:
        (destination / folder).mkdir(parents=True, exist_ok=True)
    for name, path in names.items():
        shutil.copyfile(path, f"{destination}/{name}")
    return names


def extract(archive: Path, directory: Path, *, only: Container[str] | None = None) -> None:
    """Unpacks a tar or tar.gz into a new or empty folder. Links become copies of their targets."""
    counter = SizeCounter()
    links: dict[PurePosixPath, tarfile.TarInfo] = {}
    with _reading(archive, limit=None if only is None else MAX_READ_BYTES) as extractor:
        directory.mkdir(parents=True, exist_ok=True)
        for member in extractor:
            name = relative_path(member.name)
            if only is not None and str(name) not in only:
                continue
            counter.add(member.size)
            if member.issym() or member.islnk():
                links[name] = member
            elif member.isdir() or member.isfile():
                extractor.extract(member, directory / name, overwrite=True)
                if member.isfile():
                    (directory / name).chmod(tar.normal_mode(member.mode))
            else:
                raise _special(member.name)
        if links:
            _copy_links(directory.resolve(), links)


def extract_kept(archive: Path, scratch: Path, spec_ignore: str | None) -> tuple[Path, list[str]]:
    """Like `extract`, but past the limits it leaves out what the ignore rules would.

    Returns the folder below `scratch` that has the files, and `unwritten` for `pack`.
    """
    listed, entries = _list(archive)
    needed, unwritten = None, list[str]()
    if entries > MAX_ENTRIES or sum(listed.sizes.values()) > MAX_UNPACKED_BYTES:
        extract(archive, scratch / "rules", only=listed.rule_files())
        needed, unwritten = listed.kept(ignore.for_tree(scratch / "rules", spec_ignore))
    extract(archive, scratch / "files", only=needed)
    return scratch / "files", unwritten


def excluded_by_default(archive: Path) -> list[str]:
    """The images and archives that the default exclusions kept out of what `pack` made."""
    with _reading(archive) as extractor:
        listed = extractor.pax_headers.get(_EXCLUDED_HEADER, "[]")
    try:
        return [str(path) for path in json.loads(listed)]
    except (TypeError, ValueError):
        return []


def relative_path(name: str) -> PurePosixPath:
    """Raises unless the name stays below whichever folder it is joined to."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise _refused(f"the path {name[:200]!r} leads outside the source")
    if len(path.parts) > MAX_DEPTH:
        raise _refused(f"the path {name[:200]!r} is deeper than the limit of {MAX_DEPTH} folders")
    return path


class StoredGzip(io.RawIOBase):
    """Writes gzip without compressing, since each build of zlib compresses in its own way."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._pending = bytearray()
        self._checksum = self._size = 0
        output.write(_GZIP_HEADER)

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._checksum = zlib.crc32(data, self._checksum)
        self._size += len(data)
        self._pending += data
        while len(self._pending) > _BLOCK_BYTES:
            self._block(last=False)
        return len(data)

    def tell(self) -> int:
        return self._size

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._block(last=True)
            self._output.write(struct.pack("<II", self._checksum, self._size % 2**32))

    def _block(self, *, last: bool) -> None:
        data = self._pending[:_BLOCK_BYTES]
        del self._pending[:_BLOCK_BYTES]
        self._output.write(struct.pack("<?HH", last, len(data), len(data) ^ 0xFFFF) + data)


class SizeCounter:
    """Counts files against the limits of one source."""

    def __init__(self) -> None:
        self._entries = self._size = 0

    def add(self, size: int) -> None:
        self._entries += 1
        self._size += max(size, 0)
        if self._entries > MAX_ENTRIES:
            raise _refused(f"the source has more than the limit of {MAX_ENTRIES} files and folders")
        if self._size > MAX_UNPACKED_BYTES:
            raise _too_large(MAX_UNPACKED_BYTES)


class _Walk:
    def __init__(
        self, root: Path, ignored: Callable[[str], bool] | None, skipped: Container[Path] = ()
    ) -> None:
        self.root = root
        self._skipped = skipped
        self.excluded: list[str] = []
        self._ignored = ignored
        self._counter = SizeCounter()

    def files(
        self, folder: Path, prefix: str, above: tuple[Path, ...]
    ) -> Iterator[tuple[str, Path]]:
        """Each file's name in the artifact, and where its content lies."""
        relative_path(prefix)
        above = (*above, folder)
        for entry in sorted(folder.iterdir(), key=lambda path: os.fsencode(path.name)):
            name = prefix + entry.name
            is_folder = stat.S_ISDIR(entry.lstat().st_mode)
            if entry.name == ".git" or entry in self._skipped:
                continue
            if not is_folder and self._leaves_out(name, entry):
                continue
            path = self._target(entry, name) if entry.is_symlink() else entry
            if path is None or (path is not entry and any(up.is_relative_to(path) for up in above)):
                self._counter.add(0)
            elif path.is_dir():
                self._counter.add(0)
                yield from self.files(path, f"{name}/", above)
            elif path.is_file():
                self._counter.add(path.stat().st_size)
                yield name, path
            else:
                raise _special(name)

    def _leaves_out(self, name: str, entry: Path) -> bool:
        if self._ignored is None:
            return False
        if not self._ignored(name):
            return entry.is_symlink() and self._ignored(f"{name}/")
        if isinstance(self._ignored, ignore.Rules) and self._ignored.warns_about(name):
            self.excluded.append(name)
        return True

    def _target(self, link: Path, name: str) -> Path | None:
        """The link's target, or None if it is missing or inside `.git`."""
        target = Path(os.path.realpath(link))
        if link.readlink().is_absolute() or not target.is_relative_to(self.root):
            raise _outside(name)
        # Where links form a loop, realpath gives up and leaves the rest unresolved.
        usable = link.exists() and ".git" not in target.relative_to(self.root).parts
        return target if usable else None


@contextlib.contextmanager
def _reading(archive: Path, *, limit: int | None = None) -> Iterator[tar.Extractor]:
    max_bytes = limit or MAX_UNPACKED_BYTES

    def check_offset(offset: int) -> None:
        if offset > 2 * max_bytes:  # Headers and padding take room too.
            raise _too_large(max_bytes)

    try:
        with archive.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            yield tar.Extractor(stream, check_offset)
    except tar.HeaderTooLarge as error:
        raise _refused(f"the archive has {error}") from None
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, RecursionError) as error:
        raise _refused(f"the file is not a sound tar or tar.gz archive: {error}") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        name = Path(error.filename2 or error.filename).name
        raise _refused(f"the archive has conflicting entries at {name!r}") from None
    except OSError as error:
        message = f"cannot unpack the archive: {error.strerror}"
        raise errors.SourceError(errors.STORAGE_OPERATION_FAILED, message) from error


def _list(archive: Path) -> tuple[selection.FileList, int]:
    """The archive's files and links, and the number of all its entries."""
    listed = selection.FileList()
    entries = size = names = 0
    with _reading(archive, limit=MAX_READ_BYTES) as extractor:
        for member in extractor:
            name = relative_path(member.name)
            entries += 1
            size += max(member.size, 0)
            names += len(member.name) + len(member.linkname)
            if entries > selection.MAX_ENTRIES or names > selection.MAX_NAME_BYTES:
                raise _refused("the source lists more than the limit of files, ignored or not")
            if size > MAX_READ_BYTES:
                raise _too_large(MAX_READ_BYTES)
            if not member.isdir():
                listed.sizes[str(name)] = member.size
            if member.issym() or member.islnk():
                listed.links[str(name)] = _link_text(name, member)
    return listed, entries


def _link_text(name: PurePosixPath, member: tarfile.TarInfo) -> str:
    """The target relative to the link's folder. A hard link names it from the root."""
    return "../" * (len(name.parts) - 1 if member.islnk() else 0) + member.linkname


def _copy_links(root: Path, links: dict[PurePosixPath, tarfile.TarInfo]) -> None:
    """Replaces links with copies. They are made last, so that nothing is written through one."""
    for name in links:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name, member in links.items():
        if member.linkname.startswith("/"):
            raise _outside(member.name)
        (root / name).symlink_to(_link_text(name, member))
    try:
        files = list(_Walk(root, None).files(root, "", ()))
    finally:
        for name in links:
            (root / name).unlink()
    for copy, original in files:
        if root / copy != original:
            (root / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, root / copy)


def _outside(name: str) -> errors.SourceError:
    return _refused(f"the link {name[:200]!r} points outside the source; remove or ignore it")


def _too_large(limit: int) -> errors.SourceError:
    return _refused(f"the source is larger than the limit of {limit >> 20} MiB")


def _special(name: str) -> errors.SourceError:
    return _refused(f"{name[:200]!r} is neither a file, a folder nor a link")


def _refused(message: str) -> errors.SourceError:
    return errors.SourceError(ARCHIVE_OPERATION_FAILED, message)
