"""Finds the paths in a tree, in the order in which source-watcher visits them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from helmrunner.formats import globs
from helmrunner.sources.files import archive


def is_glob(path: str) -> bool:
    return any(character in path for character in "*?[]")


def find(root: Path, pattern: str, *, doublestar: bool) -> list[str]:
    """The files and folders that match. Without `doublestar`, `**` means the same as `*`."""
    if doublestar:
        matches = globs.matcher(pattern, "doublestar")
        found = [path for path, _ in walk(root) if matches(path)]
        return sorted(found, key=lambda path: posixpath.dirname(path).split("/"))
    found = [""]
    for part in re.sub(r"^\./(?=[^/]*$)", "", pattern).split("/"):
        matches = globs.matcher(part, "path")
        below = (path for folder in found for path, _ in walk(root, folder, depth=1))
        found = [path for path in below if matches(posixpath.basename(path))]
    return found


def walk(
    root: Path,
    folder: str = "",
    *,
    depth: int = archive.MAX_DEPTH,
    skip: Callable[[str], bool] = lambda _: False,
) -> Iterator[tuple[str, bool]]:
    """Each path below a folder, from `root` on and sorted, and whether it is a folder."""
    if not depth or not (root / folder).is_dir():
        return
    for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
        if not skip(path := posixpath.join(folder, entry.name)):
            yield path, entry.is_dir()
            if entry.is_dir():
                yield from walk(root, path, depth=depth - 1, skip=skip)
