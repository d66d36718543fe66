"""The change that a diff last showed of a release, kept on this machine for the next `sync`."""

import contextlib
import hashlib
import time
from pathlib import Path

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release import holds
from helmrunner.tools import pinned

_VALID_SECONDS = 3600


def save(release: HelmRelease, revision: str, diff: ReleaseDiff) -> None:
    """Does nothing if the cache cannot be written, as `--change` needs none."""
    if not diff.change:
        return
    path = _path(release, revision)
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        if diff.differs and holds.needs_approval(release):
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
    return change if age < _VALID_SECONDS and holds.needs_approval(release) else ""


def _path(release: HelmRelease, revision: str) -> Path:
    """By uid, so that a namesake in another cluster has a file of its own."""
    name = hashlib.sha256(f"{release.metadata.uid}/{revision}".encode()).hexdigest()
    return pinned.cache_directory() / "reviews" / name
