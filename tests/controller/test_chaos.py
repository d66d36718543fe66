import sys
from pathlib import Path

import pytest

from tests.support.programs import Program

CHAOS = Program([sys.executable, str(Path(__file__).parents[2] / "hack/src/chaos")])


@pytest.mark.timeout(600)
@pytest.mark.own_sandbox
def test_a_short_round_with_each_kind_of_fault(tools):
    report = CHAOS("--seed=1", "--releases=5", "--faults=12", "--patience=180")
    assert "12 faults" in report
    assert report.count("\nkept ") == 7
