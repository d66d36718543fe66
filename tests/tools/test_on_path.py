import os
import shutil
import subprocess

import pytest

from helmrunner.errors import SandboxError
from helmrunner.tools import on_path, pinned

BOTH = ["helm", "kustomize"]


@pytest.fixture
def laptop(tools, tmp_path, monkeypatch):
    """An empty cache and an empty folder on PATH. `fetched` lists the packages asked for."""

    def put(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    def download(specs, prefix, _):
        put.fetched += [spec.partition("==")[0] for spec in specs]
        prefix.mkdir(parents=True)
        (prefix / "bin").symlink_to(tools)

    (folder := tmp_path / "bin").mkdir()
    put.folder, put.fetched = folder, []
    monkeypatch.delenv(pinned.OVERRIDE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(pinned, "_download", download)
    return put


def test_the_real_programs_on_path_spare_the_download(laptop, tools, tmp_path):
    # Copies keep their ctime. Another test's download changes the originals', by a hard link.
    for name in BOTH:
        (laptop.folder / name).symlink_to(shutil.copy(tools / name, tmp_path))
    folder = on_path.ensure(BOTH)
    assert "v4." in subprocess.check_output([folder / "helm", "version"], text=True)
    assert [(folder / name).readlink().parent for name in BOTH] == [laptop.folder] * 2
    assert (on_path.ensure(BOTH), laptop.fetched) == (folder, [])


@pytest.mark.parametrize(
    ("script", "suitable"),
    [
        ("echo v4.2.7", True),
        ("echo v4.2.0+gabcdef0", True),
        ("echo v4.3.0", False),
        ("echo v4.2.1-rc.1", False),
        ("echo v3.19.0", False),
        ("exit 1", False),
        ('[ -n "$XDG_CACHE_HOME" ] && echo v4.2.0', False),
        ('[ -d "${HOME:-/}" ] && echo v4.2.0', False),
    ],
)
def test_only_what_is_missing_or_unsuitable_is_fetched(laptop, tools, script, suitable):
    laptop("helm", script)
    folder = on_path.ensure(BOTH)
    assert laptop.fetched == ["kubernetes-helm"] * (not suitable) + ["kustomize"]
    assert (folder / "helm").samefile((laptop.folder if suitable else tools) / "helm")
    assert os.access(folder / "kustomize", os.X_OK)


def test_a_program_that_was_replaced_is_checked_again(laptop):
    laptop("helm", "echo v4.2.0")
    on_path.ensure(["helm"])
    laptop("helm", "echo v4.30.0")
    on_path.ensure(["helm"])
    assert laptop.fetched == ["kubernetes-helm"]


def test_a_failed_download_says_what_would_do(laptop, monkeypatch):
    def fail(*_):
        raise SandboxError("cannot fetch programs")

    monkeypatch.setattr(pinned, "_download", fail)
    laptop("helm", "echo v3.19.0")
    with pytest.raises(
        SandboxError, match=r"(?s)helm 4.2.0 or a later .* v3.19.0.*kustomize.*none"
    ):
        on_path.ensure(BOTH)
