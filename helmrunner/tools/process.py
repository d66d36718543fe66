"""Runs a program with its own environment, within limits, and never leaves it running."""

import asyncio
import contextlib
import functools
import os
import shutil
import signal
import subprocess
from asyncio.subprocess import Process
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.tools.resource_limits import Budget

GRACE_SECONDS = 10.0
MAX_OUTPUT_BYTES = 256 * 2**20
CHUNK_BYTES = 256 * 2**10
_KEPT_STDERR_BYTES = 64 * 2**10


class ProcessError(Exception):
    """The program could not be started, or went past a limit."""


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: bytes
    stderr: bytes
    """Only the end, if it was long."""


class Output:
    """Collects what a program prints, and kills it if its standard output passes the limit."""

    def __init__(self, limit: int | None, on_stderr: Callable[[bytes], None] | None = None):
        self._on_stderr = on_stderr
        self._limit = limit or MAX_OUTPUT_BYTES
        self._stdout: list[bytes] = []
        self._size = 0
        self._stderr = b""

    def add_stdout(self, pid: int, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > self._limit:
            kill(pid)
        else:
            self._stdout.append(chunk)

    def add_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-_KEPT_STDERR_BYTES:]
        if self._on_stderr:
            self._on_stderr(chunk)

    def finish(self, returncode: int) -> Finished:
        chunks, self._stdout = self._stdout, []
        if self._size > self._limit:
            raise ProcessError(f"the output is larger than {self._limit // 2**20} MiB")
        return Finished(returncode, b"".join(chunks), self._stderr)


def command(arguments: Sequence[str | Path], environment: Mapping[str, str]) -> list[str | Path]:
    """The command line that runs `arguments`, with the program looked up in `environment`."""
    program = shutil.which(arguments[0], path=environment.get("PATH")) or arguments[0]
    return [*with_parent_death_signal(program), *arguments[1:]]


def with_parent_death_signal(program: str | Path) -> list[str | Path]:
    """The command that starts a program so that it dies with us, where the system can do that."""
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
    if not _setpriv.cache_info().currsize:
        await asyncio.to_thread(_setpriv)
    try:
        process = await asyncio.create_subprocess_exec(
            *command(arguments, environment),
            env=environment,
            cwd=directory,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE if capture_stdout else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            # A Ctrl-C in the terminal must reach us, and not cut an action short.
            start_new_session=True,
        )
    except OSError as error:
        raise ProcessError(f"cannot start {arguments[0]}: {error.strerror}") from error
    finishing = asyncio.ensure_future(_communicate(process, input, Output(max_output, on_stderr)))
    return await supervise(Path(arguments[0]).name, process.pid, finishing, budget)


async def supervise(
    name: str, pid: int, finishing: asyncio.Future[Finished], budget: Budget | None
) -> Finished:
    """Awaits a started program. Ends it if it exceeds the budget or the caller is cancelled."""
    enforcing = asyncio.ensure_future(_enforce_limits(pid, budget)) if budget else None
    try:
        finished = await asyncio.shield(finishing)
        if enforcing and enforcing.done() and finished.returncode:
            raise ProcessError(f"{name} was stopped for using {enforcing.result()}")
        return finished
    except asyncio.CancelledError:
        kill(pid, signal.SIGTERM)
        try:
            await asyncio.wait([finishing], timeout=GRACE_SECONDS)
        finally:
            if not finishing.done():  # The program, or a child of it, still has its pipes open.
                kill(pid)
            await asyncio.gather(finishing, return_exceptions=True)
        raise
    finally:
        if enforcing:
            enforcing.cancel()


def kill(pid: int, number: signal.Signals = signal.SIGKILL) -> None:
    """Signals a program and its children, which are in its process group."""
    # macOS answers with a PermissionError once the group has only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


async def _enforce_limits(pid: int, budget: Budget) -> str:
    exceeded = await budget.until_exceeded(pid)
    kill(pid)
    return exceeded


async def _communicate(process: Process, input: bytes | None, output: Output) -> Finished:
    async def feed() -> None:
        if process.stdin and input is not None:
            with contextlib.suppress(ConnectionError):
                process.stdin.write(input)
                await process.stdin.drain()
            process.stdin.close()

    async def read_stdout() -> None:
        while process.stdout and (chunk := await process.stdout.read(CHUNK_BYTES)):
            output.add_stdout(process.pid, chunk)

    async def read_stderr() -> None:
        while process.stderr and (chunk := await process.stderr.read(CHUNK_BYTES)):
            output.add_stderr(chunk)

    await asyncio.gather(feed(), read_stdout(), read_stderr())
    return output.finish(await process.wait())
