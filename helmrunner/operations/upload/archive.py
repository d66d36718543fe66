"""Packs and unpacks the archive that carries local files to the server. Blocks."""

import base64
import gzip
import hashlib
import io
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, NoReturn

import pydantic

from helmrunner.api.base import Record
from helmrunner.errors import InputError
from helmrunner.sources.errors import SourceError
from helmrunner.sources.files import archive
from helmrunner.tools import tar

MAX_PACKED_BYTES = 32 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_ENTRIES = 20_000
MAX_TEXT = 2**16
"""The most characters that a variable may have."""

OPTIONS = "options.json"
FILES = "files"
"""The part of the archive whose paths are those of the repository."""
LOOSE = "loose"
"""Files of no repository, such as standard input, each in a numbered folder."""
CHART = "chart"

_HEADER_BYTES = 2048
"""The bytes that each entry may take besides its content."""

_Text = Annotated[str, pydantic.Field(max_length=MAX_TEXT)]
_Path = Annotated[str, pydantic.Field(max_length=4096, pattern=r"^[^\x00]*$")]
_Paths = Annotated[list[_Path], pydantic.Field(max_length=MAX_ENTRIES)]


class UploadOptions(Record):
    """The options that an upload carries. Paths are relative to `files/`, except `chart`."""

    model_config = pydantic.ConfigDict(extra="forbid")

    inputs: _Paths = pydantic.Field(default_factory=lambda: ["."])
    """Where HelmReleases, sources and values are looked for."""
    variables: dict[str, _Text] = pydantic.Field(default_factory=dict, repr=False)
    secrets: list[_Text] = pydantic.Field(default_factory=list, repr=False)
    """Those of the variables' values that are to be masked."""
    revision: Annotated[str, pydantic.Field(max_length=500)] = ""
    chart: _Path | None = None
    """A path below `chart/`, to take the place of the release's source."""
    source: str = ""
    """The name of the source that `files/` is laid over."""
    whole: _Paths = pydantic.Field(default_factory=list)
    """Folders that were sent in full, so that a selected file that is missing was deleted."""
    spared: _Paths = pydantic.Field(default_factory=list)
    """Exceptions to `whole`, such as submodules that were not checked out."""
    include: _Paths = pydantic.Field(default_factory=list)
    hooks: bool = False
    crds: bool = False


class BadUpload(InputError):
    pass


class UploadTooLarge(BadUpload):
    pass


def digest_header(sha256: bytes) -> str:
    """The value of Content-Digest, by RFC 9530."""
    return f"sha-256=:{base64.b64encode(sha256).decode()}:"


def pack(options: UploadOptions, entries: Mapping[str, bytes]) -> tuple[bytes, str]:
    """The body, and its Content-Digest."""
    buffer = io.BytesIO()
    stated = options.model_dump_json(by_alias=True, exclude_defaults=True).encode()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=6) as stream:
        tar.write(stream, {OPTIONS: stated, **entries}.items())
    body = buffer.getvalue()
    return body, digest_header(hashlib.sha256(body).digest())


def check_size(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES:
        raise UploadTooLarge(f"the upload has more than {MAX_ENTRIES} files and folders")
    if size > MAX_UNPACKED_BYTES:
        raise UploadTooLarge(f"the upload unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")


def unpack(packed: Path, directory: Path) -> UploadOptions:
    """Unpacks only files and folders, and only below `directory`. Raises BadUpload."""
    (directory / FILES).mkdir(parents=True)
    try:
        with gzip.open(packed) as stream:
            _extract(stream, directory)
    except tar.HeaderTooLarge as error:
        raise UploadTooLarge(f"the upload has {error}") from None
    except EOFError:
        raise BadUpload(cut_off(packed.stat().st_size)) from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, RecursionError, ValueError):
        raise BadUpload("the upload is not a tar.gz archive") from None
    return _options(directory / OPTIONS)


def cut_off(size: int) -> str:
    return f"the upload was cut off after {size} bytes"


def is_cut_off(packed: Path) -> bool:
    try:
        with gzip.open(packed) as stream:
            stream.seek(MAX_UNPACKED_BYTES)
    except EOFError:
        return True
    except (gzip.BadGzipFile, zlib.error):
        pass
    return False


def _extract(stream: gzip.GzipFile, directory: Path) -> None:
    made: set[Path] = set()
    size = 0
    extractor = tar.Extractor(stream, lambda at: check_size(0, at - MAX_ENTRIES * _HEADER_BYTES))
    for count, member in enumerate(extractor, start=1):
        name = _checked(member)
        size += max(member.size, 0)
        made.update((name, *name.parents))
        check_size(max(count, len(made) - 1), size)
        try:
            extractor.extract(member, directory / name, overwrite=False)
        except (FileExistsError, NotADirectoryError):
            _refuse(member, "clashes with another entry")
    extractor.read_to_end()


def _checked(member: tarfile.TarInfo) -> Path:
    try:
        name = Path(archive.relative_path(member.name))
    except SourceError:
        _refuse(member, "leads outside the upload, or is nested too deeply")
    if not (member.isreg() or member.isdir()) or member.issparse():
        _refuse(member, "is a link or a special file; send a copy of what it stands for")
    if name.parts[:1] not in ((), (OPTIONS,), (FILES,), (LOOSE,), (CHART,)):
        _refuse(member, f"is not below {FILES}/")
    if _is_too_long(name) or not str(name).isprintable():
        _refuse(member, "has a name that is too long or not printable")
    return name


def _is_too_long(path: PurePath) -> bool:
    lengths = [len(part.encode(errors="replace")) for part in path.parts]
    return max(lengths, default=0) > 255 or sum(lengths) > 1024


def _refuse(member: tarfile.TarInfo, problem: str) -> NoReturn:
    raise BadUpload(f"the upload's entry {member.name[:200]!r} {problem}") from None


def _options(path: Path) -> UploadOptions:
    if not path.is_file():
        return UploadOptions()
    if path.stat().st_size > 4 * 2**20:
        raise UploadTooLarge(f"the upload's {OPTIONS} is larger than 4 MiB")
    try:
        options = UploadOptions.model_validate_json(path.read_bytes())
        for name in (*options.inputs, *options.whole, options.chart or ""):
            if _is_too_long(archive.relative_path(name)):
                raise BadUpload(f"a path in the upload's {OPTIONS} is too long")
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise BadUpload(f"the upload's {OPTIONS} is invalid: {problem[:300]}") from None
    except SourceError:
        raise BadUpload(f"a path in the upload's {OPTIONS} leads outside the upload") from None
    return options
