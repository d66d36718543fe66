"""Caches the id of the change that `diff` last showed, so that the next `sync` approves it."""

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
    """Ignores a cache that cannot be written, since `sync --change` works without it."""
    if not diff.change:
        return
    path = _path(release, revision)
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        if diff.differs and holds.needs_approval(release):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(diff.change)


def take(release: HelmRelease, revision: str) -> str:
    """Removes and returns the id. Empty if there is none, or if the release needs no approval."""
    path = _path(release, revision)
    try:
        age, change = time.time() - path.stat().st_mtime, path.read_text(errors="replace")
        path.unlink()
    except OSError:
        return ""
    return change if age < _VALID_SECONDS and holds.needs_approval(release) else ""


def _path(release: HelmRelease, revision: str) -> Path:
    """The file is named after the uid, since another cluster may have a release of this name."""
    name = hashlib.sha256(f"{release.metadata.uid}/{revision}".encode()).hexdigest()
    return pinned.cache_directory() / "reviews" / name
