"""Changes releases while faults strike two replicas. Exits 1 if a promise was broken.

The seed fixes the order of faults and changes, but not the timing.
"""

import argparse
import asyncio
import collections
import random
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

import faults
import promises
import world as worlds
from fleet import Fleet

_ATTEMPTS = 20


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hack/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--releases", type=int, default=30)
    parser.add_argument("--faults", type=int, default=200, help="how many must strike")
    parser.add_argument("--only", nargs="+", choices=list(faults.ALL), help="kinds of fault")
    parser.add_argument("--patience", type=float, default=300, help="seconds to converge in")
    options = parser.parse_args()
    if options.releases < 1 or options.faults < 0:
        parser.error("--releases must be at least 1, and --faults not negative")
    return options


async def _strike(
    fault: faults.Fault, world: worlds.World, fleet: Fleet, chance: random.Random
) -> str:
    for _ in range(_ATTEMPTS):
        await fleet.change()
        if what := await fault(world, chance):
            return what
    return ""


async def _run(options: argparse.Namespace, folder: Path) -> bool:
    chance, marker = random.Random(options.seed), f"marker-{secrets.token_hex(8)}"
    struck: collections.Counter[str] = collections.Counter()
    async with worlds.fresh(folder, marker) as world:
        fleet = Fleet(world, marker, random.Random(chance.random()))
        await fleet.create(options.releases)
        for name in faults.order(chance, options.only):
            if struck.total() >= options.faults:
                break
            what = await _strike(faults.ALL[name], world, fleet, random.Random(chance.random()))
            if not what:
                print(f"{name} found nothing to strike in {_ATTEMPTS} attempts")
                break
            struck[name] += 1
            print(f"{time.strftime('%T')} {struck.total():>4} {what}", file=sys.stderr)
            await fleet.note_claims()
            await world.scrape()
        findings = await promises.check(world, fleet, options.patience)
    print(f"seed {options.seed}: {options.releases} releases, {fleet.changes} changes")
    print(f"{struck.total()} faults:", ", ".join(f"{n} {k}" for k, n in sorted(struck.items())))
    actions = collections.Counter(run.verb for run in world.programs.runs() if run.release)
    print(f"{actions.total()} actions:", ", ".join(f"{n} {k}" for k, n in sorted(actions.items())))
    for promise, breaches in findings.items():
        print(f"{'BROKEN' if breaches else 'kept':<7}{promise}")
        for breach in breaches[:10]:
            print(f"         {breach}")
    return struck.total() >= options.faults and not any(findings.values())


def main() -> int:
    options, kept = _options(), False
    folder = Path(tempfile.mkdtemp(prefix="helmrunner-chaos-"))
    try:
        kept = asyncio.run(_run(options, folder))
    finally:
        if kept:
            shutil.rmtree(folder)
        else:
            print(f"The logs are in {folder}")
    return 0 if kept else 1


sys.exit(main())
