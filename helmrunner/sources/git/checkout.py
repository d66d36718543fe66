"""Writing the files of a commit, and of its submodules, into a folder."""

import asyncio
import os
import posixpath
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.sources import archive, errors
from helmrunner.sources.git import failures, references
from helmrunner.sources.git.program import Git

MAX_BYTES = archive.MAX_UNPACKED_BYTES
MAX_FILES = archive.MAX_ENTRIES
MAX_SUBMODULE_DEPTH = 10


@dataclass(frozen=True)
class _Entry:
    path: str
    hash: str
    size: int
    is_submodule: bool


class Checkout:
    """The limits count a repository and its submodules together."""

    def __init__(self, scratch: Path, *, submodules: bool, sparse: Sequence[str]) -> None:
        self.root = scratch.resolve() / "files"
        self._scratch = scratch
        self._submodules = submodules
        self._sparse = [posixpath.normpath(path).strip("/") for path in sparse]
        self._bytes = self._files = 0

    async def write(self, git: Git, commit: str) -> None:
        await self._write(git, commit, "", depth=0)
        for path in self._sparse:
            if not os.path.lexists(self.place(path)):
                raise failures.failed(f"spec.sparseCheckout: commit {commit} has no '{path}'")

    def place(self, path: str) -> Path:
        """Where a path lies, unless `..` or a link would take it elsewhere."""
        place = Path(os.path.normpath(self.root / path.lstrip("/")))
        if not place.is_relative_to(self.root) or os.path.realpath(place) != str(place):
            raise failures.failed(f"the path '{path}' leaves the repository or follows a link")
        return place

    async def _write(self, git: Git, commit: str, prefix: str, *, depth: int) -> None:
        listing = await git.run("ls-tree", "-r", "-l", "-z", commit)
        entries = await asyncio.to_thread(self._select, listing, prefix)
        folder = self.place(prefix)
        folder.mkdir(parents=True, exist_ok=True)
        paths = b"".join(os.fsencode(entry.path) + b"\0" for entry in entries)
        await git.run("--work-tree", folder, "read-tree", commit)
        await git.run("--work-tree", folder, "checkout-index", "-z", "--stdin", input=paths)
        submodules = [entry for entry in entries if entry.is_submodule]
        if not (self._submodules and submodules):
            return
        if depth == MAX_SUBMODULE_DEPTH:
            raise failures.failed(f"submodules are nested more than {depth} deep")
        addresses = await _submodule_urls(git, commit)
        for entry in submodules:
            if entry.path not in addresses:  # Committed by accident; git leaves it empty too.
                continue
            try:
                remote = git.remote.submodule(addresses[entry.path])
                inner = Git(Path(tempfile.mkdtemp(dir=self._scratch)), remote)
                await references.fetch_commit(inner, entry.hash)
                await self._write(inner, entry.hash, f"{prefix}{entry.path}/", depth=depth + 1)
            except errors.SourceError as error:
                # The next commit may mend it, so this is never final.
                message = f"submodule '{entry.path}': {error}"
                raise errors.SourceError(error.reason, message) from error

    def _select(self, listing: bytes, prefix: str) -> list[_Entry]:
        entries = []
        for line in listing.split(b"\0", MAX_FILES * 10)[:-1]:
            details, _, path = os.fsdecode(line).partition("\t")
            _, kind, found, size = details.split()
            entry = _Entry(path, found, int(size) if size.isdigit() else 0, kind == "commit")
            if self._is_wanted(prefix + path):
                entries.append(entry)
                self._files += 1
                self._bytes += entry.size
            if self._files > MAX_FILES or self._bytes > MAX_BYTES:
                break
        if self._files > MAX_FILES or listing.count(b"\0") > MAX_FILES * 10:
            excess = f"{MAX_FILES} files"
        elif self._bytes > MAX_BYTES:
            excess = f"{MAX_BYTES // 2**20} MiB of files"
        else:
            return entries
        raise failures.failed(f"the commit has more than {excess}; use spec.sparseCheckout")

    def _is_wanted(self, path: str) -> bool:
        return not self._sparse or any(
            wanted in (".", "", path)
            or path.startswith(f"{wanted}/")
            or wanted.startswith(f"{path}/")
            for wanted in self._sparse
        )


async def _submodule_urls(git: Git, commit: str) -> dict[str, str]:
    if not (blob := await git.find(f"{commit}:.gitmodules")):
        return {}
    listing = await git.run("config", "--no-includes", "--blob", blob, "--list", "-z")
    values = dict(item.partition("\n")[::2] for item in os.fsdecode(listing).split("\0"))
    return {
        path: url
        for name, path in values.items()
        if name.endswith(".path") and (url := values.get(f"{name.removesuffix('.path')}.url"))
    }
