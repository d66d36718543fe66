"""The pinned programs, fetched from conda-forge once per user."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from helmrunner.errors import SandboxError

OVERRIDE = "HELMRUNNER_TOOLS_DIR"
PACKAGES = {
    "etcd": "3.4.16",
    "flux": "2.8.8",
    "kubernetes-client": "1.34.3",
    "kubernetes-helm": "4.2.0",
    "kubernetes-server": "1.34.3",
    "kustomize": "5.8.1",
}
PROGRAMS = (
    "etcd",
    "flux",
    "helm",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
    "kustomize",
)


def ensure(programs: Iterable[str] = PROGRAMS) -> Path:
    """The folder that holds the pinned programs, fetched first if need be. This blocks.

    `HELMRUNNER_TOOLS_DIR` names a folder to use instead, which need only hold `programs`.
    """
    if not (override := os.environ.get(OVERRIDE)):
        return install(PACKAGES, programs=programs)
    folder = Path(override).absolute()
    if missing := _missing(folder, programs):
        raise SandboxError(f"{OVERRIDE} names {folder}, which lacks {', '.join(missing)}")
    return folder


def install(packages: Mapping[str, str], *, programs: Iterable[str] = ()) -> Path:
    """The bin folder of any set of conda-forge packages, given as name and exact version.

    The set is fetched again if one of `programs` has gone from it.
    """
    programs = tuple(programs)
    specs = sorted(f"{name}=={version}" for name, version in packages.items())
    identity = hashlib.sha256(" ".join([platform.machine(), *specs]).encode()).hexdigest()[:12]
    prefix = cache_directory() / "tools" / identity
    folder, complete = prefix / "bin", prefix / ".complete"

    def present() -> bool:
        return complete.exists() and not _missing(folder, programs)

    if present():
        return folder
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("Waiting for another process to fetch the programs", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not present():
                # Packages have their prefix written into them, so it cannot be renamed into
                # place. The marker comes last, and whatever an interrupted run left goes first.
                complete.unlink(missing_ok=True)
                shutil.rmtree(prefix, ignore_errors=True)
                _download(specs, prefix, lock.fileno())
                complete.write_text("\n".join(specs) + "\n")
    except OSError as error:
        raise SandboxError(f"cannot install programs in {prefix}: {error}") from error
    if missing := _missing(folder, programs):
        raise SandboxError(f"{', '.join(specs)} did not provide {', '.join(missing)}")
    return folder


def cache_directory() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "helmrunner"


def _download(specs: list[str], prefix: Path, lock: int) -> None:
    """The child shares the lock, so a download that outlives this process still holds it."""
    command = [sys.executable, "-P", "-m", "helmrunner.tools.download", str(prefix), *specs]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, pass_fds=[lock], check=False)
    if done.returncode:
        cause = done.stdout.strip() or f"the download ended with status {done.returncode}"
        raise SandboxError(
            f"cannot fetch programs from conda-forge: {cause}\n"
            f"To use programs that you already have, set {OVERRIDE} to their folder."
        )


def _missing(folder: Path, programs: Iterable[str]) -> list[str]:
    return [name for name in programs if not os.access(folder / name, os.X_OK)]
