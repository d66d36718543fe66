"""How long a command takes to answer, against `flux get helmreleases` on the same cluster."""

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import stage
from settled import seed

from helmrunner.tools import pinned

_RUNS = 15
_MANY = 1000


async def commands(options: argparse.Namespace) -> dict[str, float]:
    checkouts = {"": stage.CHECKOUT} | ({"other: ": options.against} if options.against else {})
    for checkout in checkouts.values():
        compile_all = [sys.executable, "-m", "compileall", "-q", checkout / "helmrunner"]
        subprocess.run(compile_all, check=True)
    namespace, name = seed.MODEL
    one = {
        "get": (["get", "-n", namespace], {}),
        "status": (["status", name, "-n", namespace], {}),
        "--help": (["--help"], {}),
        "completing a command": ([], _completing()),
        "completing a release": ([], _completing("status", "-n", namespace)),
    }
    figures = {}
    for count, scope, cases in (
        (1, ["-n", namespace], one),
        (_MANY, ["-A"], {f"get -A of {_MANY}": (["get", "-A"], {})}),
    ):
        async with stage.fresh(options.chart) as on:
            await seed.fill(on, count, "1h")
            flux = f"flux get of {count}"
            took = defaultdict(list)
            for _ in range(_RUNS):  # They take turns, since the machine's speed drifts.
                command = [pinned.ensure() / "flux", "get", "helmreleases", *scope]
                took[flux].append(_seconds(command, on.environment, stage.CHECKOUT))
                for label, (arguments, variables) in cases.items():
                    for prefix, checkout in checkouts.items():
                        command = [sys.executable, "-m", "helmrunner", *arguments]
                        seconds = _seconds(command, on.environment | variables, checkout)
                        took[prefix + label].append(seconds)
        medians = {label: statistics.median(each) for label, each in took.items()}
        figures |= {f"{label}, ms": seconds * 1000 for label, seconds in medians.items()}
        listing = next(iter(cases))
        figures |= {f"{p}{listing} / flux": medians[p + listing] / medians[flux] for p in checkouts}
    return figures


def _completing(*words: str) -> dict[str, str]:
    """The variables with which bash asks for the word after these."""
    return {
        "_HELMRUNNER_COMPLETE": "complete_bash",
        "COMP_WORDS": " ".join(["helmrunner", *words, ""]),
        "COMP_CWORD": str(len(words) + 1),
    }


def _seconds(command: Sequence[str | Path], environment: Mapping[str, str], folder: Path) -> float:
    """`python -m` imports from `folder` first."""
    started = time.monotonic()
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    seconds = time.monotonic() - started
    if done.returncode or not done.stdout.strip():
        raise RuntimeError(f"{' '.join(map(str, command))} gave no answer: {done.stderr}")
    return seconds
