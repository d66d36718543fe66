"""What `process.run` guarantees also holds for kustomize, which sh starts."""

import asyncio
import errno
import gc
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from helmrunner.api.kustomize import Kustomize
from helmrunner.formats import yaml
from helmrunner.helm.postrender import kustomize as post_renderer
from helmrunner.tools import limits, process
from helmrunner.tools.kustomize import run_kustomize
from tests.support.waiting import eventually

SECRET = "hunter2-hunter2"
PARENT = """
import asyncio, pathlib, sys
from helmrunner.tools.kustomize import run_kustomize
asyncio.run(run_kustomize(*map(pathlib.Path, sys.argv[1:]), environment={}))
"""


def config_maps(count, text=SECRET):
    return [
        {
            "data": {"k": text},
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"c{n}"},
        }
        for n in range(count)
    ]


def stream(count, text=SECRET):
    documents = (json.dumps(obj, ensure_ascii=False) for obj in config_maps(count, text))
    return "\n---\n".join(documents).encode()


def in_use():
    me = psutil.Process()
    return me.num_fds(), set(threading.enumerate()), set(me.children())


async def kustomize_of(parent=None):
    def running():
        return [c for c in psutil.Process(parent).children() if c.name() == "kustomize"]

    return (await eventually(running))[0]


@pytest.fixture(autouse=True)
async def _nothing_leaks():
    await process.run(["true"], environment={})
    gc.collect()
    descriptors, threads, children = in_use()
    yield

    def released():
        now = in_use()
        assert now[0] <= descriptors and now[2] <= children
        assert not [each for each in now[1] - threads if not each.name.startswith("asyncio_")]

    await eventually(released, timeout=5)
    assert gc.isenabled()


@pytest.fixture
def build(tools, tmp_path):
    """Builds the input. With `blocked`, kustomize waits for a FIFO that nobody writes."""
    os.mkfifo(tmp_path / "fifo")

    def start(input=b"", *, blocked=False, program=tools / "kustomize", **options):
        resources = ["fifo" if blocked else "/dev/stdin"]
        kustomization = {"resources": resources, "sortOptions": {"order": "fifo"}}
        (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))
        run = run_kustomize(program, tmp_path, environment={}, input=input, **options)
        return asyncio.create_task(run)

    return start


async def test_large_input_and_output_arrive_whole(build):
    text = "é€" * 50_000  # Some of these characters straddle two chunks.
    finished = await build(stream(4, text))
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert yaml.load_all(finished.stdout) == config_maps(4, text)


async def test_runs_at_the_same_time_keep_their_own_output(tools, tmp_path):
    (tmp_path / "kustomization.yaml").write_text("resources: [/dev/stdin]")
    runs = (
        run_kustomize(tools / "kustomize", tmp_path, environment={}, input=stream(1, f"t{n}"))
        for n in range(12)
    )
    found = [yaml.load_all(each.stdout) for each in await asyncio.gather(*runs)]
    assert found == [config_maps(1, f"t{n}") for n in range(12)]


async def test_a_stalled_reader_loses_no_output(build, monkeypatch):
    """sh gives up on the output two seconds after the exit."""
    read, stalled = os.read, []

    def slow(descriptor, size):
        if size == process.CHUNK_BYTES and not stalled:
            stalled.append(time.sleep(2.5))
        return read(descriptor, min(size, 100) if size == process.CHUNK_BYTES else size)

    monkeypatch.setattr(os, "read", slow)
    assert yaml.load_all((await build(stream(5))).stdout) == config_maps(5)
    assert stalled


async def test_it_inherits_no_variable_descriptor_or_session(build, tmp_path):
    with (tmp_path / "private").open("w") as private:
        os.set_inheritable(private.fileno(), True)
        task = build(blocked=True)
        running = await kustomize_of()
    assert running.environ() == {}
    assert private.name not in [each.path for each in running.open_files()]
    assert os.getsid(running.pid) == running.pid
    task.cancel()
    await asyncio.wait([task])


@pytest.mark.parametrize(
    ("limit", "value", "options", "cause"),
    [
        ("PROGRAM_MEMORY_BYTES", 2**20, {"blocked": True}, "1 MiB of memory"),
        ("PROGRAM_PROCESSOR_SECONDS", 0.1, {"input": stream(20_000)}, "0.1s of processor time"),
    ],
    ids=["memory", "processor"],
)
async def test_it_is_stopped_past_a_limit(build, monkeypatch, limit, value, options, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(process.ProcessError, match=f"^kustomize was stopped .* than {cause}$"):
        await build(**options)


async def test_it_is_stopped_past_the_output_limit(build):
    with pytest.raises(process.ProcessError, match=r"^the output is larger than 1 MiB$"):
        await build(stream(3, "x" * 2**20), max_output=2**20)


@pytest.mark.parametrize("stopped", [False, True], ids=["SIGTERM", "SIGKILL"])
async def test_cancelling_ends_it_with_its_input_unread(build, monkeypatch, stopped):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1 if stopped else 600)
    task = build(bytes(2**20), blocked=True)
    running = await kustomize_of()
    if stopped:
        running.suspend()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not psutil.pid_exists(running.pid)


@pytest.mark.parametrize("seconds", [0, 0.001, 0.005, 0.2])
async def test_a_timeout_ends_it_even_while_it_starts(build, seconds):
    task = build(blocked=True)
    await asyncio.sleep(0)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, seconds)
    assert "kustomize" not in [child.name() for child in psutil.Process().children()]


async def test_it_dies_with_its_parent(build, tools, tmp_path):
    (tmp_path / "kustomization.yaml").write_text("resources: [fifo]")
    with subprocess.Popen([sys.executable, "-c", PARENT, tools / "kustomize", tmp_path]) as parent:
        running = await kustomize_of(parent.pid)
        parent.send_signal(signal.SIGKILL)

    def ended():
        try:
            return running.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(ended, timeout=10)


async def test_it_uses_neither_the_event_loop_nor_its_threads(build, monkeypatch):
    fork, forked_in, done = os.fork, [], threading.Event()
    monkeypatch.setattr(os, "fork", lambda: forked_in.append(threading.current_thread()) or fork())
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1, "asyncio"))
    busy = asyncio.create_task(asyncio.to_thread(done.wait))
    try:
        assert (await asyncio.wait_for(build(stream(1)), 30)).returncode == 0
    finally:
        done.set()
        await busy
    assert len(forked_in) == 1 and forked_in != [threading.current_thread()]


async def test_nothing_is_logged_or_raised_that_quotes_the_streams(build, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    assert SECRET.encode() in (await build(stream(1))).stdout
    failed = await build(f"{SECRET}: [".encode())
    assert failed.returncode == 1 and failed.stderr.startswith(b"Error: ")
    with pytest.raises(process.ProcessError) as raised:
        await build(stream(1), max_output=1)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert not [each for each in caplog.records if each.name.partition(".")[0] == "sh"]
    assert capfd.readouterr() == ("", "")


async def test_a_post_renderer_writes_no_manifest_to_disk(tools, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    finish, written = process.Output.finish, {}

    def spy(output, returncode):
        written.update({p.name: p.read_text() for p in tmp_path.rglob("*") if p.is_file()})
        return finish(output, returncode)

    monkeypatch.setattr(process.Output, "finish", spy)
    objects = config_maps(2)
    assert await post_renderer.apply(tools / "kustomize", Kustomize(), objects) == objects
    assert list(written) == ["kustomization.yaml"] and SECRET not in str(written)
    assert list(tmp_path.iterdir()) == []


async def test_a_missing_program_is_named(build, tmp_path):
    with pytest.raises(process.ProcessError, match=r"cannot start .*absent: No such file"):
        await build(program=tmp_path / "absent")


async def test_a_failed_exec_leaks_nothing(tools, tmp_path):
    with pytest.raises(process.ProcessError, match=r"^cannot start [^\n]*No such file[^\n]*$"):
        await run_kustomize(tools / "kustomize", tmp_path / "absent", environment={})


async def test_a_failed_fork_leaks_nothing(build, monkeypatch):
    def fork():
        raise OSError(errno.EAGAIN, "no more processes")

    monkeypatch.setattr(os, "fork", fork)
    with pytest.raises(process.ProcessError, match=r"cannot start .*no more processes"):
        await build(stream(1))


@pytest.mark.parametrize("name", ["background", "STDIN", "STDOUT"])
async def test_a_thread_that_cannot_start_leaks_nothing(build, monkeypatch, name):
    start = threading.Thread.start

    def failing(thread):
        if thread.name.startswith(name):
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", failing)
    with pytest.raises(process.ProcessError, match=r"cannot start .*new thread"):
        await build(bytes(2**20), blocked=True)


def test_sh_is_imported_only_to_run_kustomize():
    program = "import sys, helmrunner.tools.kustomize; print('sh' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
