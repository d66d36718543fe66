"""Writes the files of a commit, and of its submodules, into a folder."""

import asyncio
import contextlib
import functools
import os
import posixpath
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.sources import errors
from helmrunner.sources.files import archive, ignore, selection, temp_dirs
from helmrunner.sources.git import failures, references
from helmrunner.sources.git.program import Git

MAX_BYTES = archive.MAX_UNPACKED_BYTES
MAX_FILES = archive.MAX_ENTRIES
MAX_SUBMODULE_DEPTH = 10
_LISTING_BYTES = selection.MAX_NAME_BYTES + 64 * selection.MAX_ENTRIES


@dataclass(frozen=True)
class _Tree:
    """The repository or one of its submodules."""

    git: Git
    commit: str
    prefix: str
    paths: list[str]
    """Relative to the root of the checkout."""


class Checkout:
    """Writes a commit's files. The limits count a repository and its submodules together.

    Of a commit that exceeds them, `write` writes only links and ignore files. `complete` adds what
    the rules keep, once included repositories have added theirs. It needs the fetched objects.
    """

    def __init__(self, scratch: Path, *, submodules: bool, sparse: Sequence[str]) -> None:
        self.root = scratch.resolve() / "files"
        self._scratch = scratch
        self._submodules = submodules
        self._sparse = [posixpath.normpath(path).strip("/") for path in sparse]
        self._trees: list[_Tree] = []
        self._listing = selection.FileList()
        self._links: set[str] = set()
        self._written: set[str] = set()
        self._listed = self._name_bytes = self._included_bytes = 0

    async def write(self, git: Git, commit: str) -> None:
        await self._list(git, commit, "", depth=0)
        await asyncio.to_thread(self._check_sparse, commit)
        everything = self._listing.sizes.keys()
        if not await asyncio.to_thread(self._excess, everything):
            return await self._write(everything)
        await self._write(self._links)
        return await self._write(await asyncio.to_thread(self._rule_files))

    async def complete(self, spec_ignore: str | None) -> list[str]:
        """Writes what `write` left and the rules keep. Returns `unwritten` for `archive.pack`."""
        if len(self._written) == len(self._listing.sizes):
            return []

        def choose() -> tuple[set[str], list[str]]:
            needed, unwritten = self._listing.kept(ignore.for_tree(self.root, spec_ignore))
            # An included file takes the place of the repository's own.
            return {path for path in needed if not os.path.lexists(self.root / path)}, unwritten

        needed, unwritten = await temp_dirs.run_in_thread(choose)
        action = "cannot write the commit's files"
        with errors.wrap(OSError, errors.STORAGE_OPERATION_FAILED, action):
            await self._write(needed)
        return unwritten

    def count_included(self, size: int) -> None:
        self._included_bytes += size
        if self._included_bytes > archive.MAX_READ_BYTES:
            raise failures.failed(f"spec.include copies over {archive.MAX_READ_BYTES >> 20} MiB")

    def place(self, path: str) -> Path:
        """The path within the checkout. Raises if `..` or a link would lead elsewhere."""
        place = Path(os.path.normpath(self.root / path.lstrip("/")))
        if not place.is_relative_to(self.root) or os.path.realpath(place) != str(place):
            raise failures.failed(f"the path '{path}' leaves the repository or follows a link")
        return place

    async def _list(self, git: Git, commit: str, prefix: str, *, depth: int) -> None:
        printed = await git.run("ls-tree", "-r", "-l", "-z", commit)
        paths, submodules = await asyncio.to_thread(self._add_listing, printed, prefix)
        self._trees.append(_Tree(git, commit, prefix, paths))
        if not (self._submodules and submodules):
            return
        if depth == MAX_SUBMODULE_DEPTH:
            raise failures.failed(f"submodules are nested more than {depth} deep")
        addresses = await _submodule_urls(git, commit)
        for path, pinned in submodules.items():
            if path not in addresses:  # Committed by accident; git leaves it empty too.
                continue
            try:
                remote = git.remote.submodule(addresses[path])
                inner = Git(Path(tempfile.mkdtemp(dir=self._scratch)), remote)
                await references.fetch_commit(inner, pinned)
                await self._list(inner, pinned, f"{prefix}{path}/", depth=depth + 1)
            except errors.SourceError as error:
                # The error is always retryable, because the next commit may fix it.
                raise errors.SourceError(error.reason, f"submodule '{path}': {error}") from error

    def _add_listing(self, printed: bytes, prefix: str) -> tuple[list[str], dict[str, str]]:
        """Returns the wanted paths, and the commit of each wanted submodule."""
        self._listed += printed.count(b"\0")
        self._name_bytes += len(printed)
        if self._listed > selection.MAX_ENTRIES or self._name_bytes > _LISTING_BYTES:
            raise failures.failed("the commit lists more than the limit of files, ignored or not")
        paths, submodules = [], {}
        for line in printed.split(b"\0")[:-1]:
            details, _, own = os.fsdecode(line).partition("\t")
            mode, kind, found, size = details.split()
            if self._is_wanted(path := prefix + own):
                paths.append(path)
                # A forged tree can have one path twice.
                earlier = self._listing.sizes.get(path, 0)
                self._listing.sizes[path] = earlier + (int(size) if size.isdigit() else 0)
                if kind == "commit":
                    submodules[own] = found
                elif mode == "120000":  # A symbolic link.
                    self._links.add(path)
        return paths, submodules

    def _check_sparse(self, commit: str) -> None:
        for wanted in set(self._sparse) - {"", "."}:
            if not any(f"{path}/".startswith(f"{wanted}/") for path in self._listing.sizes):
                raise failures.failed(f"spec.sparseCheckout: commit {commit} has no '{wanted}'")

    def _rule_files(self) -> set[str]:
        for path in self._links:
            with contextlib.suppress(OSError):
                self._listing.links[path] = str((self.root / path).readlink())
        return self._listing.rule_files() - self._written

    def _excess(self, paths: Collection[str]) -> str:
        """The limit that these paths and the written ones would exceed together, if any."""
        if len(paths) + len(self._written) > MAX_FILES:
            return f"{MAX_FILES} files"
        size = sum(self._listing.sizes[path] for each in (paths, self._written) for path in each)
        return f"{MAX_BYTES // 2**20} MiB of files" if size > MAX_BYTES else ""

    async def _write(self, paths: Collection[str]) -> None:
        if excess := await asyncio.to_thread(self._excess, paths):
            advice = "leave some out with spec.ignore or spec.sparseCheckout"
            raise failures.failed(f"the commit has more than {excess} to keep; {advice}")
        self.root.mkdir(exist_ok=True)
        for tree in self._trees:
            if chosen := await asyncio.to_thread(self._take, tree, paths):
                folder = self.place(tree.prefix)
                folder.mkdir(parents=True, exist_ok=True)
                git = functools.partial(tree.git.run, "--work-tree", folder)
                await git("read-tree", tree.commit)
                await git("checkout-index", "-z", "--stdin", input=chosen)

    def _take(self, tree: _Tree, paths: Collection[str]) -> bytes:
        chosen = [path for path in tree.paths if path in paths]
        self._written.update(chosen)
        return b"".join(os.fsencode(path.removeprefix(tree.prefix)) + b"\0" for path in chosen)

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
