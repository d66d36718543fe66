import os
import sys
from pathlib import Path

import pytest

from hack.src.lifecycle import plans, promises
from tests.support.programs import Program

ROOT = Path(__file__).parents[2]
LIFECYCLE = Program(
    [sys.executable, "-m", "hack.src.lifecycle"], {**os.environ, "PYTHONPATH": str(ROOT)}
)


@pytest.mark.timeout(600)
@pytest.mark.own_sandbox
def test_a_short_round_keeps_every_promise(tools):
    report = LIFECYCLE.run("--seed=1", "--steps=45")
    assert report.returncode == 0, report.stdout + report.stderr
    assert report.stdout.count("\nkept ") == len(promises.ALL)


def test_a_life_can_be_replayed_alone():
    assert plans.draw(7, 3) == plans.draw(7, 3) != plans.draw(7, 4)


def test_a_long_round_draws_every_kind_of_step():
    drawn = {step.kind for number in range(100) for step in plans.draw(1, number).steps}
    assert drawn == set(plans.KINDS)
