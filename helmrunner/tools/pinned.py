"""Fetches the pinned programs from conda-forge, once per user."""

import contextlib
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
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
_PACKAGE_OF = {
    "etcd": "etcd",
    "flux": "flux",
    "helm": "kubernetes-helm",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "kustomize": "kustomize",
}
PROGRAMS = tuple(_PACKAGE_OF)
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager")
_FOR_THIS_SYSTEM = [p for p in PROGRAMS if sys.platform == "linux" or p not in _CONTROL_PLANE]
COSIGN = {"cosign": "3.0.4"}
"""Apart from the others, since only a keyless signature needs it."""


def ensure(programs: Iterable[str] = _FOR_THIS_SYSTEM) -> Path:
    """A folder with these programs. Unless one is cached, this blocks and fetches only them.

    `HELMRUNNER_TOOLS_DIR` names a folder to use instead, which need only have `programs`.
    """
    programs = tuple(programs)
    if not (override := os.environ.get(OVERRIDE)):
        return install(_packages(programs), programs=programs)
    folder = Path(override).absolute()
    if missing := _missing(folder, programs):
        raise SandboxError(f"{OVERRIDE} names {folder}, which lacks {', '.join(missing)}")
    return folder


def is_cached(programs: Sequence[str]) -> bool:
    return _cached(_specs(_packages(programs)), programs) is not None


def version_of(program: str) -> str:
    return PACKAGES[_PACKAGE_OF[program]]


def install(packages: Mapping[str, str], *, programs: Iterable[str] = ()) -> Path:
    """The bin folder of any set of conda-forge packages, given as name and exact version.

    The set is fetched again if one of `programs` has gone from it.
    """
    programs = tuple(programs)
    specs = _specs(packages)
    if cached := _cached(specs, programs):
        return cached
    prefix = _prefix(specs)
    complete = prefix / ".complete"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("Waiting for another process to fetch the programs", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if cached := _cached(specs, programs):
                return cached
            # Packages have their prefix written into them, so it cannot be renamed into place.
            # Remove what an interrupted run left, and write the marker last.
            complete.unlink(missing_ok=True)
            shutil.rmtree(prefix, ignore_errors=True)
            _download(specs, prefix, lock.fileno())
            complete.write_text("\n".join(specs) + "\n")
    except OSError as error:
        raise SandboxError(f"cannot install programs in {prefix}: {error}") from error
    if missing := _missing(prefix / "bin", programs):
        raise SandboxError(f"{', '.join(specs)} did not provide {', '.join(missing)}")
    return prefix / "bin"


def cache_directory() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "helmrunner"


def _packages(programs: Sequence[str]) -> Mapping[str, str]:
    if list(programs) == ["cosign"]:
        return COSIGN
    names = {_PACKAGE_OF.get(program, "") for program in programs}
    return PACKAGES if "" in names or not names else {name: PACKAGES[name] for name in names}


def _specs(packages: Mapping[str, str]) -> list[str]:
    return sorted(f"{name}=={version}" for name, version in packages.items())


def _prefix(specs: list[str]) -> Path:
    identity = hashlib.sha256(" ".join([platform.machine(), *specs]).encode()).hexdigest()[:12]
    return cache_directory() / "tools" / identity


def _cached(specs: list[str], programs: Iterable[str]) -> Path | None:
    """The bin folder of a complete set for this machine that includes `specs`."""
    for marker in sorted(cache_directory().glob("tools/*/.complete")):
        with contextlib.suppress(OSError, ValueError):
            installed, folder = marker.read_text().split(), marker.with_name("bin")
            is_ours = marker.parent == _prefix(installed)
            if is_ours and set(specs) <= set(installed) and not _missing(folder, programs):
                return folder
    return None


def _download(specs: list[str], prefix: Path, lock: int) -> None:
    """Runs the download with the lock inherited, so it stays locked even if we die first."""
    command = [sys.executable, "-P", "-m", "helmrunner.tools.download", str(prefix), *specs]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, pass_fds=[lock], check=False)
    if done.returncode:
        cause = done.stdout.strip() or f"the download ended with status {done.returncode}"
        advice = f"To use programs that you already have, set {OVERRIDE} to their folder."
        raise SandboxError(f"cannot fetch programs from conda-forge: {cause}\n{advice}")


def _missing(folder: Path, programs: Iterable[str]) -> list[str]:
    return [name for name in programs if not os.access(folder / name, os.X_OK)]
