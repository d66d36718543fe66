import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from helmrunner.tools import temp_dir
from tests.support.waiting import eventually

WORKER = """
import asyncio, tempfile
from helmrunner.helm import process, temporary

with temporary.private_folder():
    print(tempfile.mkstemp()[1], flush=True)
    script = "echo $$ >&2; exec sleep 600"
    asyncio.run(process.run(
        ["sh", "-c", script],
        environment={"PATH": "/usr/bin:/bin"},
        on_stderr=lambda pid: print(int(pid), flush=True),
    ))
"""


@pytest.fixture
def parent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


async def test_sigkill_leaves_no_file_and_no_program(parent):
    with subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE, text=True) as own:
        file, child = Path(own.stdout.readline().strip()), int(own.stdout.readline())
        assert file.is_relative_to(parent) and file.exists()
        os.kill(own.pid, signal.SIGKILL)

    async def gone():
        assert list(parent.iterdir()) == []
        try:
            return not Path(f"/proc/{child}/cmdline").read_bytes()
        except OSError:
            return True

    await eventually(gone)


def test_a_start_removes_abandoned_folders_and_no_other(parent):
    (parent / "helmrunner-process-abandoned").mkdir()
    (parent / "helmrunner-process-abandoned" / "chart.tgz").touch()
    (parent / "other").mkdir()
    with temp_dir.private_folder() as first:
        tempfile.tempdir = str(parent)
        with temp_dir.private_folder() as second:
            assert set(parent.iterdir()) == {parent / "other", first, second}
            assert second.stat().st_mode & 0o077 == 0
    assert list(parent.iterdir()) == [parent / "other"]
