"""Merges local files into a copy of a source's files. Neither may hold links. Blocks."""

import filecmp
import os
import posixpath
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from helmrunner.api.sources import Bucket, GitRepository, OCIRepository, Source
from helmrunner.files.selection import FileSelection, entries
from helmrunner.sources.files import ignore


@dataclass(frozen=True)
class LocalFiles:
    root: Path
    selection: FileSelection = field(default_factory=FileSelection)
    whole: tuple[str, ...] = ()
    """Folders that are complete: a selected file that `root` lacks there is deleted."""
    spared: tuple[str, ...] = ()

    @cached_property
    def names(self) -> frozenset[str]:
        files = (path for path in self.root.rglob("*") if path.is_file())
        return frozenset(path.relative_to(self.root).as_posix() for path in files)

    def reaches(self, folder: str) -> bool:
        """Whether any of the files lies in this folder, which must not be the top one."""
        return folder != "." and any(_is_in(name, [folder]) for name in (*self.names, *self.whole))

    def overlooks(self, path: str) -> bool:
        """Whether a path only looks unchanged because hidden files are not uploaded."""
        rests = [Path(path).relative_to(each) for each in self.whole if _is_in(path, [each])]
        hidden = [any(part[0] == "." and part != ".." for part in rest.parts) for rest in rests]
        return bool(hidden) and all(hidden) and not self.reaches(path)

    def shares_a_file_with(self, tree: Path, *, at_the_top: bool) -> bool:
        """Whether `tree` has one of the files. A top-level one, like README.md, is weak proof."""
        return any((at_the_top or "/" in name) and (tree / name).is_file() for name in self.names)

    def looks_like_a_chart(self) -> bool:
        return any(_is_in(name, ["Chart.yaml", "values.yaml", "templates"]) for name in self.names)


@dataclass(frozen=True)
class Edits:
    changed: int = 0
    added: int = 0
    deleted: int = 0

    def __bool__(self) -> bool:
        return self != Edits()

    def __str__(self) -> str:
        return ", ".join(f"{count} {verb}" for verb, count in vars(self).items() if count)


def copy(tree: Path, destination: Path) -> None:
    """Copies a tree by hard links, which is safe since `merge` writes into no file."""
    shutil.copytree(tree, destination, copy_function=os.link)


def merge(
    overlay: LocalFiles, tree: Path, *, below: str = ".", source: Source | None = None
) -> Edits:
    """Merges into the folder `below` of a tree. New files that `source` ignores are left out."""
    target = tree / below
    # Included repositories fill folders that no checkout of this one has.
    includes = source.spec.include if isinstance(source, GitRepository) else []
    spared = [*overlay.spared, *(normalize(e.to_path or e.repository.name) for e in includes)]
    deleted = {
        name
        for folder in overlay.whole
        for name in entries(target, folder)
        if not (name.endswith("/") or name in overlay.names or _is_in(name, spared))
        and overlay.selection.takes(target, name)
    }
    for name in deleted:
        (target / name).unlink()
    added, changed = [], 0
    for name in overlay.names:
        if not (target / name).is_file():
            added.append(name)
        elif filecmp.cmp(overlay.root / name, target / name, shallow=False):
            continue
        else:
            changed += 1
        _make_room(tree, target / name)
        os.link(overlay.root / name, target / name)
    unwanted = _left_out(source, tree, [normalize(f"{below}/{name}") for name in added])
    for name in unwanted:
        (tree / name).unlink()
    return Edits(changed, len(added) - len(unwanted), len(deleted))


def normalize(path: str) -> str:
    """The path relative to the top of the source, which a leading "/" also means in Flux."""
    return posixpath.normpath(path.lstrip("/"))


def _make_room(tree: Path, path: Path) -> None:
    for part in reversed(path.relative_to(tree).parents):
        if (tree / part).is_file():
            (tree / part).unlink()
    if path.is_dir():
        shutil.rmtree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)


def _left_out(source: Source | None, tree: Path, names: list[str]) -> list[str]:
    if not names or not isinstance(source, Bucket | GitRepository | OCIRepository):
        return []
    if isinstance(source, Bucket):
        own = tree / ignore.FILE
        text = own.read_text("utf-8-sig", errors="replace") if own.is_file() else ""
        ignored = ignore.for_bucket(text, source.spec.ignore)
    else:
        ignored = ignore.for_tree(tree, source.spec.ignore)
    sparse = source.spec.sparse_checkout if isinstance(source, GitRepository) else []
    checked_out = [normalize(folder) for folder in sparse] or ["."]
    return [name for name in names if ignored(name) or not _is_in(name, checked_out)]


def _is_in(name: str, folders: Iterable[str]) -> bool:
    return any(folder in (".", name) or name.startswith(f"{folder}/") for folder in folders)
