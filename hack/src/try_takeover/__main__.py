"""Tries helmrunner with real Flux controllers. Each part has a sandbox of its own.

move:    Flux makes releases, which move to helmrunner and back.
doctor:  `doctor --render` judges Flux's releases, and upgrades show whether it was right.
beside:  helmrunner works with kustomize-, source- and notification-controller.
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import beside
import move
import rendering
from releases import Releases
from trial import Trial

from helmrunner.helm.chart import Chart
from helmrunner.sandbox.cluster import Sandbox
from helmrunner.tools import pinned
from tests.support import takeover

CRANE = {"crane": "0.21.6"}
PARTS = ("move", "doctor", "beside")


async def run(part: str, programs: dict[str, Path], extras: list[Chart], record: Path) -> int:
    """Returns the number of faults."""
    crane = pinned.install(CRANE, programs=["crane"]) / "crane"
    with tempfile.TemporaryDirectory() as scratch:
        served = Path(scratch, "charts")
        demo, _ = takeover.package(served)
        for chart in extras:
            shutil.copy(chart.path, served)
        async with Sandbox.temporary(controller=False, charts=served) as sandbox:
            trial = Trial(sandbox, Path(scratch), programs)
            with trial.running(crane, "registry", "serve", f"--address={trial.registry}"):
                trial.prepare(demo)
                if part == "move":
                    move.run(trial, Releases(trial, extras), record)
                elif part == "doctor":
                    rendering.run(trial, Releases(trial, extras))
                else:
                    beside.run(trial)
    return trial.faults


async def main() -> int:
    parser = argparse.ArgumentParser(
        "hack/try-takeover",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("helm_controller", type=Path, help="the helm-controller binary")
    parser.add_argument(
        "source_controller",
        type=Path,
        help="the source-controller binary, in a folder with kustomize-controller and "
        "notification-controller",
    )
    parser.add_argument("charts", nargs="*", type=Path, help="more chart archives to release")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--record", type=Path, help="write what Flux made in `move` to this file")
    options = parser.parse_intermixed_args()
    parts = options.only or (["move"] if options.record else PARTS)
    if options.record and "move" not in parts:
        parser.error("--record needs the part `move`")
    programs = {"helm": options.helm_controller, "source": options.source_controller}
    for name in ("kustomize", "notification") if "beside" in parts else ():
        programs[name] = options.source_controller.with_name(f"{name}-controller")
    for path in (*programs.values(), *options.charts):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    extras = [Chart.read(path.resolve()) for path in options.charts]
    return int(any([await run(part, programs, extras, options.record) for part in parts]))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
