"""Runs the commands of docs/tutorial.md in one shell, and compares their output with the page."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.programs import Program

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def script(folder):
    """The page's commands, with a folder and a port of the test's own."""
    install, *steps = blocks("sh")
    assert install == "hack/setup\nsource .venv/bin/activate\n"  # The tests already run in it.
    text = "".join(steps).replace("/tmp/fleet", str(folder)).replace("8418", str(free_port()))
    return re.sub(r"(?m)^(.*?) +# exits 1\b.*", r'code=0; \1 || code=$?; test "$code" = 1', text)


def as_pattern(line):
    """In the page's output, `...` stands for any text, and columns may have any width."""
    parts = [r" +".join(map(re.escape, part.split())) for part in line.split("...")]
    return rf"(?m)^ *{'.*'.join(parts)} *$"


@pytest.mark.own_sandbox
def test_the_tutorial_runs_as_written(tools, tmp_path):
    environment = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HELMRUNNER_TOOLS_DIR": str(tools),
    }
    log = tmp_path / "output"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-euc", script(tmp_path / "fleet")],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = shell.wait(timeout=240)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # The Git server, if a command has failed.
        Program([sys.executable, "-m", "helmrunner"], environment)("sandbox", "down")
    printed = log.read_text()
    assert code == 0, printed
    shown = [line for block in blocks("text") for line in block.splitlines() if line]
    assert [line for line in shown if not re.search(as_pattern(line), printed)] == [], printed


@pytest.mark.parametrize(
    ("folder", "port", "message"),
    [("missing", "0", "is not a Git repository"), (".", "99999", "cannot listen on port 99999")],
)
def test_the_git_server_says_why_it_cannot_start(tmp_path, folder, port, message):
    (tmp_path / ".git").mkdir()
    result = Program([str(ROOT / "hack/serve-git")]).run(tmp_path / folder, port)
    assert result.returncode == 1
    assert message in result.stderr
