"""One folder for a process's temporary files, which does not outlive it even after SIGKILL.

Values never reach it, but private charts, patches and manifests from git do.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "helmrunner-process-"
# Removes the folder when its pipe closes, as it does if we die. It is not our child.
_CLEANUP_SCRIPT = 'exec 3<&0; (trap "" HUP INT TERM; read -r _ <&3 || exec rm -rf -- "$1") &'


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """Within the block, `tempfile` uses this folder."""
    parent, before = Path(tempfile.gettempdir()), tempfile.tempdir
    # Remove what dead processes left: in a container, the cleanup shell dies with them.
    for abandoned in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(abandoned):
            if abandoned.lstat().st_uid == os.geteuid():
                shutil.rmtree(abandoned)
    # The folder gets its final name only once it is locked, or others would remove it.
    draft = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}"))
    folder = draft.with_name(draft.name.removeprefix("."))
    with _locked(draft), _cleanup_shell(folder):
        tempfile.tempdir = str(draft.rename(folder))
        try:
            yield folder
        finally:
            tempfile.tempdir = before
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _cleanup_shell(folder: Path) -> Iterator[None]:
    theirs, ours = os.pipe()
    with contextlib.suppress(OSError):
        subprocess.run(
            ["/bin/sh", "-c", _CLEANUP_SCRIPT, "sh", folder],
            env={"PATH": os.defpath},
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    os.close(theirs)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.write(ours, b"\n")
        os.close(ours)
