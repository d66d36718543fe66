"""`hack/demo --once` as a new user meets it: in a fresh copy of a checkout, with empty caches."""

import argparse
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import stage

from helmrunner.tools import pinned

_GENERATED = shutil.ignore_patterns(".git", ".venv", "__pycache__", ".*_cache")
_CACHES = (pinned.OVERRIDE, "PIP_CACHE_DIR", "UV_CACHE_DIR", "RATTLER_CACHE_DIR", "XDG_CACHE_HOME")
_SETTINGS = (".config/pip", ".pip", ".netrc")
"""These say where pip finds its index, and how it signs in."""


async def demo(options: argparse.Namespace) -> dict[str, float]:
    checkouts = {"demo": stage.CHECKOUT, "other checkout": options.against}
    figures = {}
    # The two take turns at going first, since the machine's speed drifts.
    for name in list(checkouts)[:: 1 if options.round % 2 else -1]:
        times = _times_of_lines(checkouts[name])
        figures[f"{name}, s"] = times[-1] - times[0]
        figures[f"{name}: longest silence, s"] = max(b - a for a, b in itertools.pairwise(times))
    return figures | {"demo / other checkout": figures["demo, s"] / figures["other checkout, s"]}


def _times_of_lines(checkout: Path) -> list[float]:
    """When the demo started, printed each line, and ended."""
    with tempfile.TemporaryDirectory(prefix="helmrunner-bench-") as scratch:
        copy = shutil.copytree(checkout, Path(scratch, "clone"), symlinks=True, ignore=_GENERATED)
        home = Path(scratch, "home")
        (home / ".config").mkdir(parents=True)
        for name in _SETTINGS:
            if (Path.home() / name).exists():
                (home / name).symlink_to(Path.home() / name)
        environment = {name: value for name, value in os.environ.items() if name not in _CACHES}
        environment |= {"HOME": str(home), "PYTHONUNBUFFERED": "1"}
        lines, times = [], [time.monotonic()]
        with subprocess.Popen(
            [copy / "hack/demo", "--once"],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                times.append(time.monotonic())
        if process.returncode:
            raise RuntimeError(f"the demo of {checkout} failed:\n{''.join(lines[-30:])}")
        return [*times, time.monotonic()]
