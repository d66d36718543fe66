import subprocess
import sys

import pytest

from helmrunner.errors import SandboxError
from helmrunner.tools import pinned

INSTALL = """
from helmrunner.sandbox import tools
pinned = {"kustomize": tools.PACKAGES["kustomize"]}
print(tools.install(pinned, programs=["kustomize"]))
"""


def install(count=1):
    """Per racing process: the folder, whether it fetched, and its standard error."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", INSTALL], **pipes) for _ in range(count)]
    streams = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0] * count, streams
    return [(out.strip(), "Fetching" in err, err) for out, err in streams]


def test_a_set_is_fetched_once_and_again_only_after_an_interruption(tmp_path, monkeypatch):
    # rattler's own package cache stays the user's, which spares a second download.
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(pinned.cache_directory().parent / "rattler/cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    waiter, fetcher = sorted(install(2))
    folder = fetcher[0]
    assert (waiter[:2], fetcher[:2]) == ((folder, False), (folder, True))
    assert "] kustomize" in fetcher[2]
    assert install() == [(folder, False, "")]

    (marker,) = tmp_path.glob("helmrunner/tools/*/.complete")
    marker.unlink()
    (marker.parent / "bin/kustomize").unlink()
    (marker.parent / "bin/kustomize").touch(mode=0o755)
    install()
    version = subprocess.check_output([f"{folder}/kustomize", "version"], text=True)
    assert pinned.PACKAGES["kustomize"] in version


def test_only_the_packages_of_the_programs_are_fetched(tmp_path, monkeypatch):
    fetched = []

    def download(specs, prefix, _):
        fetched.append([spec.partition("==")[0] for spec in specs])
        (prefix / "bin").mkdir(parents=True)
        for program, package in pinned._PACKAGE_OF.items():
            if package in fetched[-1]:
                (prefix / "bin" / program).touch(mode=0o755)

    monkeypatch.delenv(pinned.OVERRIDE, raising=False)
    monkeypatch.setattr(pinned, "_download", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "new"))
    folder = pinned.ensure(["helm", "kustomize"])
    assert pinned.ensure(["kustomize"]) == folder
    assert fetched == [["kubernetes-helm", "kustomize"]]
    assert pinned.ensure() != folder
    assert fetched[1:] == [sorted(pinned.PACKAGES)]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "old"))
    everything = pinned.install(pinned.PACKAGES)
    assert pinned.ensure(["helm"]) == everything
    monkeypatch.setattr(pinned.platform, "machine", lambda: "another")
    assert pinned.ensure(["helm"]) != everything


def test_an_override_need_only_hold_what_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv(pinned.OVERRIDE, str(tmp_path))
    (tmp_path / "helm").touch(mode=0o755)
    assert pinned.ensure(["helm"]) == tmp_path
    with pytest.raises(SandboxError, match=r"HELMRUNNER_TOOLS_DIR .* lacks kustomize$"):
        pinned.ensure(["helm", "kustomize"])


def test_a_failed_download_names_its_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SandboxError, match=r"(?s)cannot fetch programs .*not valid.*TOOLS_DIR"):
        pinned.install({"kustomize": "no/such"})
    assert not list(tmp_path.rglob(".complete"))
