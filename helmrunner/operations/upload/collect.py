"""Collects the local files that a server needs for a preview. Blocks."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path

from helmrunner.errors import InputError
from helmrunner.files import scan, selection
from helmrunner.files.selection import FileSelection, checkout_of
from helmrunner.formats import yaml
from helmrunner.operations.upload import archive
from helmrunner.operations.upload.archive import CHART, FILES, LOOSE
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import KUSTOMIZATION_NAMES, SourceFiles
from helmrunner.sources.manifests.staging import StagingArea
from helmrunner.tools import process

_LS_FILES = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


@dataclass
class CollectedFiles:
    """An upload's files. `inputs`, `whole`, `spared` and `chart` go into its `UploadOptions`."""

    root: Path | None = None
    entries: dict[str, bytes] = field(default_factory=dict, repr=False)
    shown: dict[str, str] = field(default_factory=dict)
    """What the user would call each entry."""
    left_out: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    whole: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    chart: str | None = None
    size: int = 0

    def add(self, entry: str, shown: str, path: Path | None) -> None:
        """Reads one file into the upload. Without a path, it reads standard input."""
        try:
            with path.open("rb") if path else contextlib.nullcontext(sys.stdin.buffer) as file:
                content = file.read(archive.MAX_UNPACKED_BYTES + 1)
        except OSError as error:
            raise InputError(f"{shown}: cannot be read: {error.strerror}") from None
        self.entries[entry], self.shown[entry] = content, shown
        self.size += len(content)
        archive.check_size(len(self.entries), self.size)


def collect_files(
    paths: Sequence[str],
    *,
    chart: Path | None = None,
    include: Sequence[str] = (),
    root: Path | None = None,
    whole: bool | None = None,
) -> CollectedFiles:
    """Collects the files. `root` is the repository's top: by default the checkout or folder."""
    if any("://" in path for path in paths):
        raise InputError(scan.NO_URL)
    upload = CollectedFiles()
    given = {path: _absolute(path) for path in paths}
    stored = [p for name, p in given.items() if name != "-" and (p.is_dir() or p.is_file())]
    top = _absolute(root) if root else next(filter(None, map(checkout_of, stored)), None)
    below_top = [path for path in stored if top is None or path.is_relative_to(top)]
    inside = [p for p in below_top if p.is_dir() or selection.is_below(top or p.parent, p)]
    for number, (name, path) in enumerate(given.items()):
        if name == scan.STANDARD_INPUT:
            upload.add(f"{LOOSE}/{number}/standard input", "standard input", None)
        elif path not in inside:
            if path.is_dir():
                raise InputError(f"{name} lies outside {top}; name a folder above both with --root")
            upload.add(f"{LOOSE}/{number}/{path.name}", name, path)
    if inside:
        search = _Search(top, FileSelection(include), skip_ignored=True)
        _add_repository(upload, inside, search, whole)
    if chart:
        path = _absolute(chart)
        top = checkout_of(path)
        found = _Search(top, FileSelection(), skip_ignored=False).of([path])
        top = top or _common([path, *found])
        _add_all(upload, CHART, top, found)
        upload.chart = path.relative_to(top).as_posix()
    return upload


def _add_repository(
    upload: CollectedFiles, paths: list[Path], search: "_Search", whole: bool | None
) -> None:
    found = search.of(paths)
    upload.root = root = search.top or _common([*paths, *found])
    _add_all(upload, FILES, root, found)

    def names(some: Iterable[Path]) -> list[str]:
        return sorted(path.relative_to(root).as_posix() for path in some)

    present = {up for path in found for up in (path, *path.parents)}
    upload.left_out = names(search.left_out - found)
    upload.ignored = names(search.ignored - found)
    for name in names(path for path in paths if path in present):
        content = upload.entries.get(f"{FILES}/{name}")
        # A chart's file need not be YAML, so it is an input only if it mentions Flux.
        if content is None or b"fluxcd.io" in content or not selection.chart_of(root, name):
            upload.inputs.append(name)
    if (root / ".git").exists() if whole is None else whole:
        upload.whole = names(path for path in paths if path.is_dir())
        upload.spared = names(search.submodules)


def _add_all(upload: CollectedFiles, part: str, root: Path, files: Iterable[Path]) -> None:
    for path in sorted(files):
        name = path.relative_to(root).as_posix()
        if not selection.is_below(root, path):
            raise InputError(f"{name}: a link that leads outside {root}")
        # A pull request can add such a link, and a job's checkout keeps its token there.
        if ".git" in Path(os.path.realpath(path)).relative_to(os.path.realpath(root)).parts:
            raise InputError(f"{name}: leads into Git's own folder, which is never sent")
        upload.add(f"{part}/{name}", name if part == FILES else relpath(path), path)


class _Search:
    """Finds the selected files below some paths, and the files that they refer to."""

    def __init__(self, top: Path | None, chosen: FileSelection, *, skip_ignored: bool) -> None:
        self.top = top
        self._skip_ignored = skip_ignored
        self._chosen = chosen
        self._found: set[Path] = set()
        self._visited: set[Path] = set()
        self.left_out: set[Path] = set()
        self.ignored: set[Path] = set()
        self.submodules: set[Path] = set()

    def of(self, paths: list[Path]) -> set[Path]:
        root = self.top or _common(paths)
        for path in paths:
            if path.is_dir():
                self._folder(root, path)
            else:
                self._found.add(path)
        # A kustomization cannot be built in parts, so it is sent with every file that it uses.
        for file in [p for p in self._found | self.left_out if p.name in KUSTOMIZATION_NAMES]:
            used = set(filter(self._may_send, _used_by(file)))
            if used & self._found:
                self._found |= {p for p in used if not self._chosen.refuses(relpath(p, root))}
        return self._found

    def _folder(self, root: Path, folder: Path) -> None:
        if folder in self._visited or not folder.is_dir() or not self._may_send(folder):
            return
        self._visited.add(folder)
        root = root if folder.is_relative_to(root) else folder
        ignored = GitIgnored(folder) if self._skip_ignored else ()
        for name in selection.entries(root, str(folder.relative_to(root))):
            path = root / name
            if name.endswith("/"):
                self.submodules.update([path] if name in _submodules(root) else [])
            elif path in ignored:
                self.ignored.update([path] if self._chosen.takes(root, name) else [])
            elif not self._chosen.takes(root, name):
                self.left_out.add(path)
            else:
                self._found.add(path)
                for dependency in _local_dependencies(path):
                    self._folder(root, dependency)

    def _may_send(self, path: Path) -> bool:
        return self.top is None or path.is_relative_to(self.top)


class _RecordingFiles(SourceFiles):
    """Records the files that are read. It sees a link as the server will: as a plain file."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, confined=False, keep_ciphertext=True)
        self.opened: set[Path] = set()

    def resolve(self, path: Path) -> Path:
        return _absolute(path)

    def content(self, path: Path) -> bytes:
        self.opened.update([self.resolve(path)] if path.is_file() else [])
        return super().content(path)


def _used_by(kustomization: Path) -> set[Path]:
    tree = _RecordingFiles(kustomization.parent)
    # An error is ignored here, since the server hits and reports the same one.
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(ManifestError):
        StagingArea(tree, Path(scratch)).add(kustomization)
    return tree.opened


def _local_dependencies(file: Path) -> Iterator[Path]:
    if file.name in ("Chart.yaml", "requirements.yaml"):
        with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            for dependency in yaml.load(file.read_bytes())["dependencies"]:
                url = dependency.get("repository") or ""
                if url.startswith("file://") and not url.startswith("file:///"):
                    folder = _absolute(file.parent / url.removeprefix("file://"))
                    yield from [folder] if (folder / "Chart.yaml").is_file() else []


def _submodules(root: Path) -> set[str]:
    listed = root / ".gitmodules"
    lines = listed.read_text(errors="replace").splitlines() if listed.is_file() else []
    settings = (line.partition("=") for line in lines)
    return {f"{value.strip()}/" for key, _, value in settings if key.strip() == "path"}


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _common(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))


class GitIgnored:
    """The files that Git ignores, which often hold credentials or build output.

    It asks git, which alone knows what is tracked despite a pattern. Without git it is empty.
    """

    def __init__(self, folder: Path) -> None:
        """A pattern that ignores all of `folder` does not count, since the user named it."""
        folder = Path(os.path.realpath(folder))
        self._paths: set[Path] = set()
        if checkout := checkout_of(folder):
            with contextlib.suppress(process.ProcessError):
                git = process.run(["git", *_LS_FILES], environment=os.environ, directory=checkout)
                names = filter(None, asyncio.run(git).stdout.split(b"\0"))
                self._paths = {checkout / os.fsdecode(name) for name in names}
        self._paths -= {folder, *folder.parents}

    def __contains__(self, path: Path) -> bool:
        """Whether the path, or the target of a link there, is ignored."""
        places = (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)))
        return any(up in self._paths for place in places for up in (place, *place.parents))
