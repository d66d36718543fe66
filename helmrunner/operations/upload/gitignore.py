"""What Git keeps out of a checkout, which is where credentials and build output lie. Blocks."""

import asyncio
import os
from pathlib import Path

from helmrunner.files.selection import checkout_of
from helmrunner.tools import process

_LIST = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class GitIgnored:
    """Only git knows which files are tracked in spite of a pattern. Without it, nothing is."""

    def __init__(self, folder: Path) -> None:
        """What is ignored along with `folder` itself does not count, as the user named that."""
        folder = Path(os.path.realpath(folder))
        self._paths = _listed(folder) - {folder, *folder.parents}

    def __contains__(self, path: Path) -> bool:
        """Also true of a link to such a file."""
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
