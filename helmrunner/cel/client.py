"""Keeps a CEL worker running, and waits for its answers."""

import atexit
import contextlib
import functools
import importlib.util
import json
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from helmrunner.tools import limits

_WORKER = Path(__file__).with_name("worker.py")


class TooCostly(Exception):
    pass


class Worker:
    """The child process. It starts with the first expression, and ends when its input closes."""

    def __init__(self, seconds: float = limits.EXPRESSION_PROCESSOR_SECONDS) -> None:
        self._seconds = seconds
        self._exceeded = {
            -signal.SIGPROF: f"{seconds:g}s of processor time",
            -signal.SIGABRT: f"{limits.EXPRESSION_MEMORY_BYTES // limits.MIB} MiB of memory",
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(
        self, text: str, variables: Mapping[str, Any] | None, *, objects: tuple[str, ...] = ()
    ) -> bool | str:
        """The value, or why there is none. Raises OSError if the worker cannot run."""
        if not _is_installed():
            return "CEL needs the library cel-expr-python, which needs Python 3.14 or older"
        question = pickle.dumps((text, variables, objects))
        with self._lock:
            for _ in range(2):  # A second try starts a worker that was killed from outside.
                if line := self._exchange(question):
                    answer: bool | str = json.loads(line)
                    return answer
                if (status := self._stop()) in self._exceeded:
                    raise TooCostly(f"it needs more than {self._exceeded[status]}")
        raise ChildProcessError(f"the process that evaluates CEL ended with status {status}")

    def _exchange(self, question: bytes) -> bytes:
        process = self._process = self._process or _start(self._seconds)
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(question)
            process.stdin.flush()
            return process.stdout.readline()
        except BrokenPipeError:
            return b""
        except BaseException:
            process.kill()  # Its late answer would be taken for that to the next question.
            self._stop()
            raise

    def _stop(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        with contextlib.suppress(BrokenPipeError), process:
            pass
        return process.returncode


@functools.cache
def _is_installed() -> bool:
    return importlib.util.find_spec("cel_expr_python") is not None


def _start(seconds: float) -> "subprocess.Popen[bytes]":
    allowed = seconds, limits.EXPRESSION_MEMORY_BYTES
    return subprocess.Popen(
        [sys.executable, "-P", _WORKER, *map(str, allowed)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # A Ctrl-C in the terminal must not reach it.
    )
