import asyncio
import os

import pytest

from helmrunner.tools import process


def shell(script, **options):
    environment = {"PATH": os.defpath, "GIVEN": "yes"}
    return process.run(["/bin/sh", "-c", script], environment=environment, **options)


async def test_streams_exit_code_and_a_clean_environment(monkeypatch):
    monkeypatch.setenv("INHERITED", "leak")
    data = bytes(2**20)
    finished = await shell('cat; echo "$GIVEN$INHERITED" >&2; exit 3', input=data)
    assert finished == process.Finished(3, data, b"yes\n")


async def test_input_may_go_unread():
    assert (await shell("exit 1", input=bytes(2**20))).returncode == 1


async def test_long_stderr_is_streamed_whole_and_its_end_kept():
    chunks = []
    finished = await shell("head -c 500000 /dev/zero >&2; echo end >&2", on_stderr=chunks.append)
    assert sum(map(len, chunks)) == 500_004 > len(finished.stderr)
    assert finished.stderr.endswith(b"end\n")


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(process.ProcessError, match=r"cannot start .*helm: No such file"):
        await process.run([tmp_path / "helm"], environment={})


async def test_endless_output_is_stopped(monkeypatch):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 2**20)
    with pytest.raises(process.ProcessError, match="larger than 1 MiB"):
        await shell("yes")


@pytest.mark.parametrize(
    ("trap", "grace", "cleans_up"), [("touch clean; exit", 30, True), ("", 0.05, False)]
)
async def test_cancelling_asks_first_then_kills(tmp_path, monkeypatch, trap, grace, cleans_up):
    monkeypatch.setattr(process, "GRACE_SECONDS", grace)
    stderr = asyncio.Queue()
    script = f"trap '{trap}' TERM; echo $$ >&2; while :; do sleep 0.05; done"
    task = asyncio.create_task(shell(script, directory=tmp_path, on_stderr=stderr.put_nowait))
    pid = int(await stderr.get())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (tmp_path / "clean").exists() is cleans_up
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
