"""The one place where programs are started."""

import asyncio
import contextlib
import functools
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.tools.resource_limits import Budget

GRACE_SECONDS = 10.0
MAX_OUTPUT_BYTES = 256 * 2**20
_KEPT_STDERR_BYTES = 64 * 2**10
_CHUNK_BYTES = 256 * 2**10


class ProcessError(Exception):
    """The program could not be started, or went past a limit."""


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: bytes
    stderr: bytes
    """The end of it, if it was long."""


def with_parent_death_signal(program: str | Path) -> list[str | Path]:
    """How to start a program so that it is killed if we are, where the system can do that."""
    return [*_setpriv(), program] if os.access(program, os.X_OK) else [program]


@functools.cache
def _setpriv() -> tuple[str, ...]:
    if (found := shutil.which("setpriv")) is None:
        return ()
    prefix = (found, "--pdeathsig", "KILL", "--")  # BusyBox's has no such flag.
    tried = subprocess.run([*prefix, found, "--version"], capture_output=True, check=False)
    return () if tried.returncode else prefix


async def run(
    arguments: Sequence[str | Path],
    *,
    environment: Mapping[str, str],
    input: bytes | None = None,
    directory: Path | None = None,
    capture_stdout: bool = True,
    on_stderr: Callable[[bytes], None] | None = None,
    pass_fds: Sequence[int] = (),
    budget: Budget | None = None,
    max_output: int | None = None,
) -> Finished:
    """Runs a program to its end, with exactly the given environment.

    If the caller is cancelled, the program gets SIGTERM, then SIGKILL. Either way it is gone
    by the time this returns. If we are killed, so is the program.
    """
    program = shutil.which(arguments[0], path=environment.get("PATH")) or arguments[0]
    try:
        process = await asyncio.create_subprocess_exec(
            *with_parent_death_signal(program),
            *arguments[1:],
            env=environment,
            cwd=directory,
            stdin=asyncio.subprocess.DEVNULL if input is None else asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE if capture_stdout else asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=pass_fds,
            # A Ctrl-C in the terminal must reach us, and not cut an action short.
            start_new_session=True,
        )
    except OSError as error:
        raise ProcessError(f"cannot start {arguments[0]}: {error.strerror}") from error
    finishing = asyncio.ensure_future(
        _finish(process, input, on_stderr, max_output or MAX_OUTPUT_BYTES)
    )
    policing = asyncio.ensure_future(_police(process, budget)) if budget else None
    try:
        finished = await asyncio.shield(finishing)
        if policing and policing.done() and finished.returncode:
            raise ProcessError(f"{Path(program).name} was stopped for using {policing.result()}")
        return finished
    except asyncio.CancelledError:
        _signal(process, signal.SIGTERM)
        try:
            await asyncio.wait([finishing], timeout=GRACE_SECONDS)
        finally:
            if not finishing.done():  # The program, or a child of it that holds its pipes.
                _signal(process, signal.SIGKILL)
            await asyncio.gather(finishing, return_exceptions=True)
        raise
    finally:
        if policing:
            policing.cancel()


async def _police(process: asyncio.subprocess.Process, budget: Budget) -> str:
    exceeded = await budget.until_exceeded(process.pid)
    _signal(process, signal.SIGKILL)
    return exceeded


async def _finish(
    process: asyncio.subprocess.Process,
    input: bytes | None,
    on_stderr: Callable[[bytes], None] | None,
    max_output: int,
) -> Finished:
    _, stdout, stderr = await asyncio.gather(
        _feed(process, input), _read_stdout(process, max_output), _read_stderr(process, on_stderr)
    )
    returncode = await process.wait()
    if stdout is None:
        raise ProcessError(f"the output is larger than {max_output // 2**20} MiB")
    return Finished(returncode, stdout, stderr)


async def _feed(process: asyncio.subprocess.Process, input: bytes | None) -> None:
    if process.stdin and input is not None:
        with contextlib.suppress(ConnectionError):
            process.stdin.write(input)
            await process.stdin.drain()
        process.stdin.close()


async def _read_stdout(process: asyncio.subprocess.Process, limit: int) -> bytes | None:
    chunks, size = [], 0
    while process.stdout and (chunk := await process.stdout.read(_CHUNK_BYTES)):
        size += len(chunk)
        if size > limit:
            _signal(process, signal.SIGKILL)
        else:
            chunks.append(chunk)
    return b"".join(chunks) if size <= limit else None


async def _read_stderr(
    process: asyncio.subprocess.Process, on_stderr: Callable[[bytes], None] | None
) -> bytes:
    kept = b""
    while process.stderr and (chunk := await process.stderr.read(_CHUNK_BYTES)):
        kept = (kept + chunk)[-_KEPT_STDERR_BYTES:]
        if on_stderr:
            on_stderr(chunk)
    return kept


def _signal(process: asyncio.subprocess.Process, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)
