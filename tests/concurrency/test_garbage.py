"""Full collections stay short while the heap grows. Each case needs a collector of its own."""

import subprocess
import sys

import pytest

from helmrunner.concurrency import garbage

GROWING = """
import gc, sys
from helmrunner.concurrency import garbage

visited = []
def note(phase, info):
    if phase == "start" and info["generation"] == 2:
        visited.append(len(gc.get_objects()))
gc.callbacks.append(note)

kept = []
with garbage.short_pauses(lambda: sys.argv[1] == "quiet"):
    for step in range(20):
        kept.append([[] for _ in range(30_000)])
        gc.collect()
print(max(visited))
"""

THAWING = """
import gc, weakref
from helmrunner.concurrency import garbage

class Cycle:
    def __init__(self):
        self.own = self

garbage.MOST_VISITED, cycle, collections = -1, Cycle(), 1
alive = weakref.ref(cycle)
with garbage.short_pauses():
    gc.collect()
    del cycle
    while alive() and collections < 1000:
        gc.collect()
        collections += 1
print(collections)
"""


def printed(script, *arguments):
    return int(subprocess.check_output([sys.executable, "-c", script, *arguments]))


@pytest.mark.parametrize(("state", "is_bounded"), [("quiet", True), ("busy", False)])
def test_what_lasts_is_frozen_unless_work_is_under_way(state, is_bounded):
    assert (printed(GROWING, state) < 1.5 * garbage.MOST_VISITED) == is_bounded


def test_a_cycle_that_was_frozen_is_freed_in_the_end():
    assert printed(THAWING) == garbage.FREEZES_PER_THAW + 1
