import importlib.metadata
import subprocess
import sys

import pytest

from helmrunner.cli.output import tables
from tests.support.programs import helmrunner


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "helmrunner", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"aiohttp", "kopf", "pydantic", "rattler", "helmrunner.controller"}
    assert "sandbox" in result.stdout


def test_a_headline_does_not_end_in_a_colon():
    assert (
        tables.headline("waiting for:\nJob/a: no image\n  more") == "waiting for: Job/a: no image"
    )
    assert tables.headline("failed\nJob/a") == "failed"


def test_version():
    assert helmrunner("--version") == f"helmrunner {importlib.metadata.version('helmrunner')}\n"


def test_tools_prints_only_the_folder(tools):
    assert helmrunner("tools") == f"{tools}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sandbox", "env", "--dir", "nowhere"], "no sandbox is running in"),
        (["sandbox", "up", "--dir", "here", "--charts", "nowhere"], "not a folder of charts"),
        (["sandbox", "up", "--dir", "file/below"], "Not a directory"),
    ],
)
def test_an_expected_error_is_one_message(arguments, message, tools, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    result = helmrunner.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
