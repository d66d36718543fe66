"""Reads and rewrites packaged charts. These functions block; call them in a thread."""

import gzip
import io
import posixpath
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helmrunner.formats import yaml
from helmrunner.helm.chart import absent_dependencies
from helmrunner.tools import tar

MAX_UNPACKED_BYTES = 100 * 2**20
"""Helm's own limit."""
_MAX_SUBCHART_DEPTH = 10

Files = dict[str, bytes]
"""A chart's content, by path below its top folder."""


class ChartError(Exception):
    """The file is not a usable chart."""


@dataclass(frozen=True)
class Chart:
    """A chart archive on disk."""

    path: Path
    metadata: Mapping[str, Any]
    has_crds: bool
    crds_ahead: tuple[dict[str, Any], ...] = ()
    """CRDs among the templates that are to be applied like those of `crds/`."""
    has_schema: bool = True
    """False if neither the chart nor a subchart has a `values.schema.json`."""
    lacks_dependencies: bool = False
    """Whether it declares a dependency that is not in its `charts/` folder."""
    content: str = ""
    """Its `content.digest`, if that is to be stored as a label on new records."""

    @classmethod
    def read(cls, path: Path) -> "Chart":
        try:
            files = unpack(path.read_bytes())
        except OSError as error:
            raise ChartError(f"cannot read the chart archive {path}: {error.strerror}") from error
        flat, metadata = flatten(files), metadata_of(files)
        return cls(
            path,
            metadata,
            has_crds=any(map(is_crd_file, flat)),
            has_schema=any(map(is_schema_file, flat)),
            lacks_dependencies=bool(absent_dependencies.find(flat, metadata)),
        )

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def version(self) -> str:
        return str(self.metadata["version"])

    @property
    def app_version(self) -> str:
        return str(self.metadata.get("appVersion") or "")

    def files(self) -> Files:
        """Every file, with packaged subcharts opened."""
        return flatten(unpack(self.path.read_bytes()))

    def with_version(self, version: str, destination: Path) -> "Chart":
        files = unpack(self.path.read_bytes())
        metadata = {**self.metadata, "version": version}
        files["Chart.yaml"] = yaml.dump(metadata).encode()
        destination.write_bytes(pack(self.name, files))
        return replace(self, path=destination, metadata=metadata)


def with_placeholders(files: Files) -> Files:
    """Adds a placeholder for each declared dependency that the chart lacks."""
    return files | absent_dependencies.placeholders(flatten(files), metadata_of(files))


def metadata_of(files: Files) -> dict[str, Any]:
    if "Chart.yaml" not in files:
        raise ChartError("the chart has no Chart.yaml")
    try:
        metadata = yaml.load(files["Chart.yaml"])
    except yaml.YAMLError as error:
        raise ChartError(f"the chart's Chart.yaml is invalid: {error}") from None
    for field in ("name", "version"):
        if not isinstance(metadata, dict) or metadata.get(field) in (None, ""):
            raise ChartError(f"the chart's Chart.yaml has no {field}")
    # Helm reads an unquoted 1.0 in a string field as "1".
    numbers = {k: v for k in ("version", "appVersion") if isinstance(v := metadata.get(k), float)}
    return {**metadata, **{name: f"{number:.8g}" for name, number in numbers.items()}}


def unpack(archive: bytes) -> Files:
    try:
        return dict(_members(archive))
    except tar.HeaderTooLarge as error:
        raise ChartError(f"the chart's archive has {error}") from None
    except (tarfile.TarError, OSError, EOFError, zlib.error, RecursionError) as error:
        raise ChartError(f"the chart is not a gzipped tar archive: {error}") from None


def pack(name: str, files: Files, *, level: int = 3) -> bytes:
    """Makes a chart archive. The same files always give the same bytes."""
    buffer = io.BytesIO()
    paths = sorted(files, key=lambda path: (path != "Chart.yaml", path))
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=level, mtime=0) as compressed:
        tar.write(compressed, ((f"{name}/{path}", files[path]) for path in paths))
    return buffer.getvalue()


def flatten(files: Files, depth: int = 0) -> Files:
    """Replaces each `charts/x.tgz` with its content, under `charts/x/`."""
    if depth > _MAX_SUBCHART_DEPTH:
        raise ChartError(f"subcharts are nested more than {_MAX_SUBCHART_DEPTH} deep")
    flat: Files = {}
    size = 0
    for name, content in files.items():
        entries = {name: content}
        if is_packaged_subchart(name):
            inner = flatten(unpack(content), depth + 1)
            entries = {f"{name.removesuffix('.tgz')}/{path}": data for path, data in inner.items()}
        size += sum(map(len, entries.values()))
        _check_size(size)
        flat |= entries
    return flat


def own_path(name: str) -> str:
    """A flattened file's path within the chart or subchart that it belongs to."""
    parts = name.split("/")
    while len(parts) > 2 and parts[0] == "charts":
        parts = parts[2:]
    return "/".join(parts)


def is_packaged_subchart(name: str) -> bool:
    parts = name.split("/")
    return name.endswith(".tgz") and len(parts) % 2 == 0 and set(parts[::2]) == {"charts"}


def is_schema_file(name: str) -> bool:
    return own_path(name) == "values.schema.json"


def is_crd_file(name: str) -> bool:
    return own_path(name).startswith("crds/") and name.lower().endswith((".yaml", ".yml", ".json"))


def _members(archive: bytes) -> Iterator[tuple[str, bytes]]:
    size = 0
    # tarfile's own streaming gunzip fails on the extra header field that Helm writes.
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(archive))
    with tarfile.open(fileobj=unpacked, mode="r|", tarinfo=tar.StrictHeader) as stream:
        for member in stream:
            size += member.size + tarfile.BLOCKSIZE
            _check_size(size)
            if not member.isfile() or (content := stream.extractfile(member)) is None:
                continue
            name = posixpath.normpath(member.name.replace("\\", "/").partition("/")[2])
            if name.startswith(("../", "/")) or name in (".", "..") or "\0" in name:
                raise ChartError(f"the chart has a file outside its folder: {member.name}")
            yield name, content.read()


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ChartError(f"the chart unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
