"""Runs `kustomize build` through the `sh` package, for post-renderers and for overlays.

sh blocks, and forks the whole process, so each run has a thread of its own. That thread must
outlive kustomize, because Linux sends the parent-death signal when the forking thread ends.
"""

import asyncio
import contextlib
import gc
import logging
import os
import re
import select
import signal
import threading
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from helmrunner.tools import process
from helmrunner.tools.resource_limits import Budget

_ARGUMENTS = ("build", "--load-restrictor=LoadRestrictionsNone", ".")
_fork_lock = threading.Lock()
"""sh turns the garbage collector off while it forks, so that the child runs no finalizers.
A second start at the same time could turn it on again too early."""

# At DEBUG, sh logs the start of each chunk of input and output.
logging.getLogger("sh").setLevel(logging.CRITICAL + 1)


async def run_kustomize(
    program: Path,
    directory: Path,
    *,
    environment: Mapping[str, str],
    input: bytes = b"",
    max_output: int | None = None,
) -> process.Finished:
    """Builds `directory` under the default `Budget`, with the guarantees of `process.run`.

    The kustomization can name any file, so the caller must have written or checked it.
    """
    output = process.Output(max_output)
    thread = ThreadPoolExecutor(1, "kustomize")
    started = thread.submit(_start, program, directory, environment, input, output)
    finished = thread.submit(lambda: output.finish(started.result().wait().exit_code))
    finishing = asyncio.wrap_future(finished)
    thread.shutdown(wait=False)
    try:
        running = await asyncio.shield(asyncio.wrap_future(started))
    except BaseException:
        # A start cannot be cancelled, so kustomize is killed once it runs.
        started.add_done_callback(lambda s: None if s.exception() else process.kill(s.result().pid))
        await asyncio.gather(finishing, return_exceptions=True)
        raise
    return await process.supervise(program.name, running.pid, finishing, Budget())


async def spawn_kustomize(
    program: Path, directory: Path, *, environment: Mapping[str, str]
) -> process.Finished:
    """Like `run_kustomize`, for many builds in a row, where sh's forks would slow us down."""
    arguments = [str(program), *_ARGUMENTS]
    return await process.run(
        arguments, environment=environment, directory=directory, budget=Budget()
    )


def _start(
    program: Path, directory: Path, env: Mapping[str, str], input: bytes, output: process.Output
) -> Any:
    import sh  # Slow to import, and most commands never run kustomize.

    executable, *arguments = map(str, process.command([program, *_ARGUMENTS], env))
    size = select.PIPE_BUF  # sh ignores a short write, and a write of this size is never short.
    with _fork_lock:
        collecting = gc.isenabled()
        try:
            running: Any = sh.Command(executable)(
                *arguments,
                _cwd=str(directory),
                _env=dict(env),
                _in=(input[at : at + size] for at in range(0, len(input), size)),
                _out=lambda text, _, child: output.add_stdout(child.pid, _bytes(text)),
                _err=lambda text: output.add_stderr(_bytes(text)),
                _out_bufsize=process.CHUNK_BYTES,
                _err_bufsize=process.CHUNK_BYTES,
                _encoding="utf-8",
                _decode_errors="surrogateescape",
                _tty_out=False,
                _new_session=True,
                _bg=True,
                _bg_exc=False,
                _ok_code=[*range(-signal.NSIG, 256)],  # sh's exceptions quote the output.
            )
        except sh.CommandNotFound:
            cause = "Permission denied" if program.exists() else "No such file or directory"
            raise process.ProcessError(f"cannot start {program}: {cause}") from None
        except (OSError, RuntimeError, sh.ForkException) as error:
            _clean_up_failed_start(error)
            if collecting:
                gc.enable()
            cause = str(error).strip().rpartition("\n")[2].strip()  # The end of a traceback.
            raise process.ProcessError(f"cannot start {program}: {cause}") from None
    # sh sets this event two seconds after the exit, and then drops any output still unread.
    # Its reader keeps the original, so that a stalled process cannot lose a manifest's end.
    running.process._stop_output_event = threading.Event()
    return running


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _clean_up_failed_start(error: Exception) -> None:
    """Closes the pipes and reaps the child, which sh does not if fork, exec or a thread fails."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_qualname != "OProc.__init__":
            continue
        state = {**frame.f_locals, **vars(frame.f_locals["self"])}
        still_open = r"_std\w+_fd|\w+_pipe_(read|write)"
        if "pid" in state:
            with contextlib.suppress(OSError):
                os.kill(state["pid"], signal.SIGKILL)
                os.waitpid(state["pid"], 0)
            streams = "out|err" if state.get("_input_thread") else "in|out|err"
            session_pipe = "" if state["sid"] else r"|session_pipe_\w+"
            still_open = f"_std({streams})_parent_fd{session_pipe}"
        for name, descriptor in state.items():
            if re.fullmatch(still_open, name) and descriptor is not None:
                os.close(descriptor)
