"""Runs the core tests on the oldest API server and on the newest Python that helmrunner claims."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from helmrunner.tools import pinned

ROOT = Path(__file__).resolve().parents[2]
KUBERNETES = "1.30.3"
PYTHON = "3.14.8"
CORE = [
    "tests/kube",
    "tests/api",
    "tests/compare",
    "tests/helm/actions/test_actions.py",
    "tests/helm/crds/test_policy.py",
    "tests/helm/gateway",
    "tests/helm/postrender/test_chain.py",
    "tests/helm/wait",
    "tests/controller/runtime",
    "tests/controller/releases/test_lifecycle.py",
    "tests/controller/releases/test_masking.py",
    "tests/controller/releases/test_takeover.py",
    "tests/controller/releases/actions/test_immutable.py",
    "tests/controller/releases/actions/test_remediation.py",
    "tests/controller/releases/drift",
    "tests/controller/sources",
    "tests/cli/commands/test_previews.py",
    "tests/server/test_reading.py",
    "tests/deploy/test_installed.py",
    "tests/sources/files/test_archive.py",
    "tests/tools/test_tar.py",
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="hack/try-versions", description=__doc__)
    parser.add_argument("--kubernetes", default=KUBERNETES, help="default: %(default)s")
    parser.add_argument("--python", default=PYTHON, help="default: %(default)s")
    parser.add_argument("tests", nargs="*", help="for pytest, instead of the core; after --")
    options = parser.parse_args()
    python = _python(options.python)
    with tempfile.TemporaryDirectory(prefix="helmrunner-versions-") as folder:
        tools = _tools(options.kubernetes, Path(folder))
        for program in (python, tools / "kube-apiserver"):
            subprocess.run([program, "--version"], check=True)
        both_cores = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
        command = [python, "-m", "pytest", *(options.tests or [*both_cores, *CORE])]
        return subprocess.call(command, cwd=ROOT, env=os.environ | {pinned.OVERRIDE: str(tools)})


def _tools(version: str, folder: Path) -> Path:
    """The pinned programs, with the control plane of another version."""
    control_plane = ["kube-apiserver", "kube-controller-manager"]
    other = pinned.install({"kubernetes-server": version}, programs=control_plane)
    for name in pinned.PROGRAMS:
        (folder / name).symlink_to((other if name in control_plane else pinned.ensure()) / name)
    (folder / "cosign").symlink_to(pinned.ensure(["cosign"]) / "cosign")
    return folder


def _python(version: str) -> Path:
    """A virtual environment of that version, with this checkout and the pinned libraries."""
    base = pinned.install({"python": version}, programs=["python"]) / "python"
    venv = pinned.cache_directory() / "versions" / f"python-{version}"
    subprocess.run([base, "-m", "venv", venv], check=True)
    install = ["install", "--quiet", "--constraint=constraints.txt", "--editable", ".[dev]"]
    subprocess.run([venv / "bin/python", "-m", "pip", *install], cwd=ROOT, check=True)
    return venv / "bin/python"


if __name__ == "__main__":
    sys.exit(main())
