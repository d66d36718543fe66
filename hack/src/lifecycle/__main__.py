"""Takes releases through random lives. Exits 1 if a promise was broken.

The seed and a life's number fix its charts and steps, but not the timing.
"""

import argparse
import asyncio
import collections
import itertools
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hack.src.lifecycle import plans, promises
from hack.src.lifecycle import stage as stages
from hack.src.lifecycle.life import Life

_ROOT = Path(__file__).resolve().parents[3]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hack/lifecycle", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--steps", type=int, default=2000, help="at least; each life is finished")
    parser.add_argument("--life", type=int, nargs="+", help="run only the lives with these numbers")
    parser.add_argument("--at-once", type=int, default=12, help="how many lives run side by side")
    parser.add_argument("--patience", type=float, default=120, help="seconds for each wait")
    parser.add_argument(
        "--checkout", type=Path, default=_ROOT, help="try the controller and server of this folder"
    )
    options = parser.parse_args()
    if options.steps < 1 or options.at_once < 1:
        parser.error("--steps and --at-once must be at least 1")
    if not (options.checkout / "helmrunner").is_dir():
        parser.error(f"{options.checkout} is no checkout of helmrunner")
    return options


def _plans(options: argparse.Namespace) -> Iterator[plans.Plan]:
    steps = 0
    for number in options.life or itertools.count():
        if steps >= options.steps and not options.life:
            return
        yield (plan := plans.draw(options.seed, number))
        steps += len(plan.steps)


def _report(options: argparse.Namespace, life: Life) -> None:
    checkout = f" --checkout {options.checkout}" if options.checkout != _ROOT else ""
    for promise, detail in life.breaches.items():
        print(f"BROKEN {promise}\n  {detail}")
    print(f"  seed {options.seed}, namespace {life.namespace}, {life.plan.options}")
    print(f"  at first: {life.plan.steps[0].desired}, {', '.join(life.plan.charts[0])}")
    print(*(f"  {line}" for line in life.story), sep="\n")
    replay = f"hack/lifecycle --seed {options.seed} --life {life.plan.number}{checkout}"
    print(f"  replay: {replay}\n", flush=True)


async def _run(options: argparse.Namespace, folder: Path) -> bool:
    counts = collections.Counter({("steps", kind): 0 for kind in plans.KINDS})
    broken: collections.Counter[str] = collections.Counter()
    waiting, began, lives = _plans(options), time.monotonic(), 0

    async def live_in_turn(stage: stages.Stage) -> None:
        nonlocal lives
        for plan in waiting:
            life = Life(stage, plan, folder / "charts" / str(plan.number), options.patience)
            await life.run()
            if life.breaches:
                broken.update(life.breaches.keys())
                _report(options, life)
            counts.update(life.counts)
            lives += 1
            print(f"{time.strftime('%T')} {lives} lives, {_steps(counts)} steps", file=sys.stderr)

    async with stages.fresh(folder, options.checkout.resolve()) as stage:
        await asyncio.gather(*(live_in_turn(stage) for _ in range(options.at_once)))
    seconds = time.monotonic() - began
    print(f"seed {options.seed}: {lives} lives, {_steps(counts)} steps, {seconds:.0f} s")
    for group, entries in itertools.groupby(sorted(counts.items()), lambda entry: entry[0][0]):
        print(f"{group}:", ", ".join(f"{count} {name}" for (_, name), count in entries))
    for promise in promises.ALL:
        print(f"BROKEN {promise}, in {broken[promise]}" if broken[promise] else f"kept   {promise}")
    return not broken


def _steps(counts: collections.Counter[tuple[str, str]]) -> int:
    return sum(count for (group, _), count in counts.items() if group == "steps")


def main() -> int:
    options, kept = _options(), False
    # Like Ctrl-C, so that a round that is cut short leaves no process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="helmrunner-lifecycle-"))
    try:
        kept = asyncio.run(_run(options, folder))
    finally:
        if kept:
            shutil.rmtree(folder)
        else:
            print(f"The logs and charts are in {folder}")
    return 0 if kept else 1


sys.exit(main())
