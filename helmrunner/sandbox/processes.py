"""Starts and stops background processes that outlive the command that started them."""

import asyncio
import contextlib
import datetime
import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from helmrunner.errors import SandboxError

_START_MARK = "--- started at "
_LOG_TAIL_BYTES = 64 * 1024

# The processes that we started, which stay zombies until we reap them.
_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str
    """The boot id and the clock tick of its start, which tell it from a later one with its pid."""

    @property
    def alive(self) -> bool:
        if (child := _children.get(self.pid)) and child.poll() is not None:
            del _children[self.pid]
        return _inspect(self.pid) == (self.birth, True)

    async def stop(self, *, grace_seconds: float) -> None:
        """Ends the process and whatever it started."""
        tree = _with_descendants([self])
        if grace_seconds:
            self._signal(signal.SIGTERM)
            await _until(lambda: not self.alive, grace_seconds)
            tree = _with_descendants(tree)
        for process in tree:
            process._signal(signal.SIGKILL)
        await _until(lambda: not any(process.alive for process in tree), 30)
        if alive := [process.pid for process in tree if process.alive]:
            raise SandboxError(f"process {alive[0]} does not end")

    def _signal(self, number: signal.Signals) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def spawn(
    command: Sequence[str], *, environment: Mapping[str, str], directory: Path, log: Path
) -> Process:
    with log.open("ab", buffering=0) as output:
        output.write(f"{_START_MARK}{datetime.datetime.now():%F %T}\n".encode())
        try:
            child = subprocess.Popen(
                command,
                env=environment,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error
    _children[child.pid] = child
    return Process(child.pid, _inspect(child.pid)[0])


async def wait_until_unlisted(ended: Collection[Process]) -> None:
    """Waits briefly for init to reap them, so that `ps` shows none. Some inits never do."""
    await _until(lambda: all(_inspect(each.pid)[0] != each.birth for each in ended), 3)


def log_lines(log: Path) -> list[str]:
    """The end of what the program has written since its last start."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except FileNotFoundError:
        return []
    return text.rpartition(_START_MARK)[2].splitlines()[1:]


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def _inspect(pid: int) -> tuple[str, bool]:
    """A process's birth, and whether it is running."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        state, threads, started = fields[0], fields[17], fields[19]  # In proc(5): 3, 20 and 22.
    except (OSError, IndexError):
        return "", False
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    # A dying process shows as a zombie while its other threads still have its ports open.
    return f"{boot}/{started}", state not in "ZX" or int(threads) > 1


def _with_descendants(roots: list[Process]) -> list[Process]:
    """The living roots and their descendants, which may be in other sessions, as Helm is."""
    tree = [process for process in roots if process.alive]
    for root in list(tree):
        with contextlib.suppress(psutil.Error):
            below = psutil.Process(root.pid).children(recursive=True)
            tree += [Process(each.pid, _inspect(each.pid)[0]) for each in below]
    return tree
