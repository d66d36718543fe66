"""Takes helm and kustomize from PATH for a preview, where they render as the pinned ones do."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from helmrunner.errors import SandboxError
from helmrunner.tools import pinned

_VERSION_ARGUMENTS = {"helm": ("version", "--template={{ .Version }}"), "kustomize": ("version",)}
_VERSION = re.compile(r"v?(\d+\.\d+)\.(\d+)(\+\S*)?")
_TIMEOUT_SECONDS = 20
_NO_HOME = {"HOME": "/proc/nonexistent"}
"""As Helm gets it. With HOME unset, a shim would still find the user's folder."""


def ensure(programs: Sequence[str]) -> Path:
    """Like `pinned.ensure`, but fetches no program of which PATH has a suitable version."""
    if os.environ.get(pinned.OVERRIDE) or pinned.is_cached(programs):
        return pinned.ensure(programs)
    # Links stay unresolved, since a program may go by the name that it is called with.
    found = {name: Path(path).absolute() for name in programs if (path := shutil.which(name))}
    if len(found) == len(programs) and (known := _folder(found)).is_dir():
        return known
    versions = {name: _version(path, name) for name, path in found.items()}
    suitable = {name: found[name] for name in found if _is_suitable(name, versions[name])}
    if not (missing := [name for name in programs if name not in suitable]):
        return _link(suitable)
    try:
        fetched = pinned.ensure(missing)
    except SandboxError as error:
        reasons = (_why_unsuitable(name, versions.get(name)) for name in missing)
        raise SandboxError("\n".join([str(error), *reasons])) from None
    return _link(suitable | {name: fetched / name for name in missing}) if suitable else fetched


def _version(path: Path, name: str) -> str:
    """Runs it without our environment, as a preview does. A version manager's shim may fail so."""
    command = [str(path), *_VERSION_ARGUMENTS[name]]
    try:
        printed = subprocess.run(
            command, env=_NO_HOME, cwd="/", input=b"", capture_output=True, timeout=_TIMEOUT_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return printed.decode(errors="replace").strip()[:80]


def _is_suitable(name: str, version: str) -> bool:
    """A later patch is. Another minor version may render differently from the controller's."""
    minor, _, patch = pinned.version_of(name).rpartition(".")
    found = _VERSION.fullmatch(version)
    return found is not None and found[1] == minor and int(found[2]) >= int(patch)


def _why_unsuitable(name: str, version: str | None) -> str:
    has = "none" if version is None else version or "one that does not tell its version"
    return f"{name} {pinned.version_of(name)} or a later patch would do, and PATH has {has}."


def _folder(programs: dict[str, Path]) -> Path:
    """The name changes with each program's file and with the pinned versions."""
    files = [
        (name, pinned.version_of(name), path, path.stat().st_size, path.stat().st_ctime_ns)
        for name, path in sorted(programs.items())
    ]
    return (
        pinned.cache_directory() / "path" / hashlib.sha256(ascii(files).encode()).hexdigest()[:12]
    )


def _link(programs: dict[str, Path]) -> Path:
    folder = _folder(programs)
    draft = folder.with_suffix(f".{os.urandom(4).hex()}")
    try:
        draft.mkdir(parents=True)
        for name, path in programs.items():
            (draft / name).symlink_to(path)
    except OSError as error:
        raise SandboxError(f"cannot link programs in {folder}: {error}") from error
    with contextlib.suppress(OSError):  # Another process may have made the same folder.
        draft.rename(folder)
    shutil.rmtree(draft, ignore_errors=True)
    return folder
