"""Builds the Dockerfile with buildah, on a stand-in for its base image, and unpacks the result."""

import ast
import hashlib
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[3]
# What python:3.11-slim-bookworm has, with Debian's Python in place of its own. Like that image, the
# stand-in has no manuals, no package lists and no bytecode.
_BASE = [
    "--variant=minbase",
    "--include=ca-certificates,netbase,python3,python3-venv,tzdata",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    '--customize-hook=ln -s /usr/bin/python3 "$1/usr/local/bin/python"',
    '--customize-hook=find "$1/usr" -name __pycache__ -prune -exec rm -r {} +',
    '--customize-hook=rm "$1/etc/resolv.conf" "$1/etc/hostname"',
    "bookworm",
]
_BASE_VARIABLES = {
    "PATH": "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
}
# The machine's settings are mounted for the build, and these variables are dropped after it.
_SETTINGS = "/run/machine"
_BUILD_VARIABLES = {
    "SSL_CERT_FILE": f"{_SETTINGS}/ca.crt",
    "PIP_CERT": f"{_SETTINGS}/ca.crt",
    "PIP_CONFIG_FILE": f"{_SETTINGS}/pip.conf",
}


@dataclass(frozen=True)
class Image:
    """An unpacked build."""

    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def facts(self) -> dict[str, Any]:
        """`config` is the image's own. `revision`, `size` and `base_size` describe the build."""
        return dict(json.loads((self.folder / "facts.json").read_text()))

    def exists(self) -> bool:
        return (self.folder / "facts.json").exists()


def build(image: Image, cache: Path, revision: str) -> None:
    described = _output("git", "-C", ROOT, "rev-parse", "--short", "--verify", revision)
    base = _base(cache)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch = Path(name)
        context = scratch / "context"
        context.mkdir()
        _output("git", "-C", ROOT, "archive", f"--output={scratch}/source.tar", described)
        _output("tar", "-xf", scratch / "source.tar", "-C", context)

        # vfs and chroot need neither a kernel module nor a container runtime.
        buildah = ["buildah", f"--root={scratch}/storage", f"--runroot={scratch}/run"]
        buildah.append("--storage-driver=vfs")
        container = _output(*buildah, "from", "scratch")
        _output(*buildah, "add", "--quiet", container, base, "/")
        variables = (_BASE_VARIABLES | _BUILD_VARIABLES).items()
        _output(*buildah, "config", *(f"--env={n}={value}" for n, value in variables), container)
        _output(*buildah, "commit", "--quiet", "--rm", container, "localhost/base")
        options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"]
        options += [f"--volume={_machine_settings(scratch / 'settings')}:{_SETTINGS}:ro"]
        options += [f"--unsetenv={name}" for name in _BUILD_VARIABLES]
        subprocess.run([*buildah, "build", *options, "-t", "localhost/built", context], check=True)

        config = json.loads(_output(*buildah, "inspect", "localhost/built"))["OCIv1"]["config"]
        root = Path(_output(*buildah, "mount", _output(*buildah, "from", "localhost/built")))
        shutil.rmtree(image.folder, ignore_errors=True)
        image.folder.mkdir()
        root.rename(image.root)
        (context / "charts/helmrunner").rename(image.folder / "chart")
    facts = {"config": config, "revision": described, "base_size": base.stat().st_size}
    facts["size"] = int(_output("du", "--summarize", "--bytes", image.root).split()[0])
    (image.folder / "facts.json").write_text(json.dumps(facts))


def _base(cache: Path) -> Path:
    archive = cache / f"base-{hashlib.sha256(str(_BASE).encode()).hexdigest()[:12]}.tar"
    if not archive.exists():
        print("Making a stand-in for the base image", flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        draft = cache / "draft.tar"
        sources = "".join(f"deb {mirror} main\n" for mirror in _debian_mirrors())
        options = [f"--aptopt={line}" for line in _apt_settings()]
        command = ["mmdebstrap", *options, *_BASE, str(draft), "-"]
        subprocess.run(command, input=sources, text=True, check=True)
        draft.rename(archive)
    return archive


def _debian_mirrors() -> list[str]:
    """The machine's own, each as a URL and a suite."""
    listed = _output("apt-get", "indextargets", "--format=$(REPO_URI) $(RELEASE)", "Origin: Debian")
    mirrors = sorted({line for line in listed.splitlines() if " bookworm" in line})
    if not mirrors:
        sys.exit("apt knows no mirror of Debian 12: use such a machine, and run apt-get update")
    return mirrors


def _apt_settings() -> list[str]:
    lines = _output("apt-config", "dump", "Acquire").splitlines()
    return [line for line in lines if line.startswith(("Acquire::Check-", "Acquire::http::Proxy"))]


def _machine_settings(folder: Path) -> Path:
    """Writes this machine's CAs and pip index. buildah itself passes the proxy variables on."""
    folder.mkdir()
    shutil.copy(ssl.get_default_verify_paths().cafile or os.devnull, folder / "ca.crt")
    wanted = ("index-url", "extra-index-url", "trusted-host", "proxy", "default-timeout")
    settings: dict[str, str] = {}
    for line in _output(sys.executable, "-m", "pip", "config", "list").splitlines():
        key, _, value = line.partition("=")
        if (name := key.rpartition(".")[2]) in wanted:
            # A variable is listed before the files that it overrides.
            settings.setdefault(name, " ".join(ast.literal_eval(value).split()))
    lines = [f"{name} = {value}\n" for name, value in settings.items()]
    (folder / "pip.conf").write_text("".join(["[global]\n", *lines]))
    return folder


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
