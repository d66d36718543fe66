"""Background processes that outlive their starter, and are never confused with a stranger."""

import asyncio
import contextlib
import datetime
import os
import signal
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from helmrunner.errors import SandboxError

_START_MARK = "--- started at "
_LOG_TAIL_BYTES = 64 * 1024

# Our own children stay zombies until we collect them.
_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str
    """The boot and the clock tick at which it started, since ids are used again."""

    @property
    def alive(self) -> bool:
        if (child := _children.get(self.pid)) and child.poll() is not None:
            del _children[self.pid]
        return _inspect(self.pid) == (self.birth, True)

    async def stop(self, *, grace_seconds: float) -> None:
        """Ends the process and whatever it started."""
        family = _family([self])
        if grace_seconds:
            self._signal(signal.SIGTERM)
            await self._exit(grace_seconds)
            family = _family(family)
        for process in family:
            process._signal(signal.SIGKILL)
        for process in family:
            if not await process._exit(30):
                raise SandboxError(f"process {process.pid} does not end")

    def _signal(self, number: signal.Signals) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def _exit(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.alive:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.02)
        return True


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
    """Gives init a moment to collect them, so that `ps` shows none. Some inits never do."""
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline and any(_inspect(p.pid)[0] == p.birth for p in ended):
        await asyncio.sleep(0.05)


def log_lines(log: Path) -> list[str]:
    """The end of what the program has written since its last start."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except FileNotFoundError:
        return []
    return text.rpartition(_START_MARK)[2].splitlines()[1:]


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def _inspect(pid: int) -> tuple[str, bool]:
    """A process's birth, and whether it is running."""
    if not (fields := _stat(pid)):
        return "", False
    state, threads, started = fields[0], fields[17], fields[19]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    # A dying process shows as a zombie while its other threads still hold its ports.
    return f"{boot}/{started}", state not in "ZX" or int(threads) > 1


def _family(elders: list[Process]) -> list[Process]:
    """Those still alive, and their descendants: Helm runs in sessions of its own."""
    children: dict[int, list[int]] = {}
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and (fields := _stat(int(entry.name))):
            children.setdefault(int(fields[1]), []).append(int(entry.name))
    family = [process for process in elders if process.alive]
    for process in family:
        family += [Process(pid, _inspect(pid)[0]) for pid in children.pop(process.pid, [])]
    return family
