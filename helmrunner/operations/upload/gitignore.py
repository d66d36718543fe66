"""Finds the files that Git ignores, which often hold credentials or build output. Blocks."""

import asyncio
import os
from pathlib import Path

from helmrunner.files.selection import checkout_of
from helmrunner.tools import process

_LIST = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class GitIgnored:
    """Asks git, which alone knows what is tracked despite a pattern. Without git it is empty."""

    def __init__(self, folder: Path) -> None:
        """A pattern that ignores all of `folder` does not count, since the user named it."""
        folder = Path(os.path.realpath(folder))
        self._paths = _listed(folder) - {folder, *folder.parents}

    def __contains__(self, path: Path) -> bool:
        """Whether the path, or the target of a link there, is ignored."""
        places = (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)))
        return any(up in self._paths for place in places for up in (place, *place.parents))


def _listed(folder: Path) -> set[Path]:
    if (checkout := checkout_of(folder)) is None:
        return set()
    try:
        done = asyncio.run(process.run(["git", *_LIST], environment=os.environ, directory=checkout))
    except process.ProcessError:
        return set()
    return {checkout / os.fsdecode(name) for name in done.stdout.split(b"\0") if name}
