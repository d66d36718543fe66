"""Real Helm and kustomize behind shell scripts that note every start."""

import contextlib
import os
import shlex
import signal
from dataclasses import dataclass
from pathlib import Path

from helmrunner.tools import pinned

# A controller collects each process that it starts, so one that still exists has not ended.
_SCRIPT = """#!/bin/sh
cd {folder}
action=-
case "$1 $*" in
  *--dry-run*) ;;
  install\\ *|upgrade\\ *|rollback\\ *|uninstall\\ *|test\\ *)
    for word; do case $word in app-*) action=$word; break;; esac; done
    read -r last 2>/dev/null <"last.$PPID.$action" && kill -0 "$last" 2>/dev/null &&
      echo "$action: Helm processes $last and $$ ran together" >>overlaps
    echo $$ >"last.$PPID.$action";;
esac
echo "$$ $PPID $action $*" >>runs
cd "$OLDPWD"
exec {program} "$@"
"""


@dataclass(frozen=True)
class Run:
    pid: int
    parent: int
    release: str
    """Empty unless it is an action on a release."""
    verb: str

    @property
    def is_alive(self) -> bool:
        try:
            words = Path(f"/proc/{self.pid}/cmdline").read_text(errors="replace").split("\0")
        except OSError:
            return False
        return Path(words[0]).name in ("helm", "kustomize") and words[1] == self.verb


class Programs:
    def __init__(self, folder: Path) -> None:
        self.bin = folder / "bin"
        self.arguments = folder / "runs"
        self._overlaps = folder / "overlaps"
        self._real = pinned.ensure()
        self.bin.mkdir(parents=True)
        self.arguments.touch()
        self._overlaps.touch()
        for name in ("helm", "kustomize"):
            places = {"folder": folder, "program": self._real / name}
            script = _SCRIPT.format(**{k: shlex.quote(str(v)) for k, v in places.items()})
            (self.bin / name).write_text(script)
            (self.bin / name).chmod(0o755)

    def runs(self) -> list[Run]:
        lines = [line.split() for line in self.arguments.read_text().splitlines()]
        return [Run(int(w[0]), int(w[1]), w[2].strip("-"), w[3]) for w in lines]

    def overlaps(self) -> list[str]:
        return self._overlaps.read_text().splitlines()

    def kill_action(self, controller: int, release: str) -> Run | None:
        for run in reversed(self.runs()):
            if (run.parent, run.release) == (controller, release):
                with contextlib.suppress(OSError):
                    stat = Path(f"/proc/{run.pid}/stat").read_text().rpartition(")")[2].split()
                    if int(stat[1]) == controller and stat[0] != "Z":
                        os.kill(run.pid, signal.SIGKILL)
                        return run
                break
        return None
