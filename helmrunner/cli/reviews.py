"""The change that a diff last showed of a release, kept on this machine for the next `sync`."""

import contextlib
import hashlib
import time
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.compare.diff import ReleaseDiff
from helmrunner.release import withholding
from helmrunner.sandbox import tools

_VALID_SECONDS = 3600


def keep(release: HelmRelease, revision: str, diff: ReleaseDiff) -> None:
    """Does nothing if the cache cannot be written, as `--change` needs none."""
    if not diff.change:
        return
    path = _path(release, revision)
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        if diff.differs and withholding.needs_approval(release):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(diff.change)


def take(release: HelmRelease, revision: str) -> str:
    """The change's id, once. Empty if there is none, or if the release needs no approval."""
    path = _path(release, revision)
    try:
        age, change = time.time() - path.stat().st_mtime, path.read_text(errors="replace")
        path.unlink()
    except OSError:
        return ""
    return change if age < _VALID_SECONDS and withholding.needs_approval(release) else ""


def _path(release: HelmRelease, revision: str) -> Path:
    """By uid, so that a namesake in another cluster has a file of its own."""
    name = hashlib.sha256(f"{release.metadata.uid}/{revision}".encode()).hexdigest()
    return tools.cache_directory() / "reviews" / name
