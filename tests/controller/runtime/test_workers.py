"""The queue and its workers, on a clock that skips every wait."""

import asyncio
import functools
import itertools
import selectors
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helmrunner.api.resources import Key
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.runtime.queue import Priority, WorkQueue
from helmrunner.controller.runtime.workers import Workers
from helmrunner.controller.settings import Settings

A, B, C = (Key("ns", name) for name in "abc")
SETTINGS = Settings(cache_dir=Path(), tools=Path(), min_retry_delay=1, max_retry_delay=8)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        loop = self

        class Skipping(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "everything waits for ever"
                loop.now += timeout
                return super().select(0)

        super().__init__(Skipping())

    def time(self):
        return self.now


def virtual(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(*args, **kwargs))

    return run


def now():
    return round(asyncio.get_running_loop().time(), 3)


class Rig:
    """Started workers whose reconciles take `takes` seconds and give `results`, then done."""

    def __init__(self, *results, takes=0, concurrency=10, acts=False):
        self.results, self.takes, self.acts = iter(results), takes, acts
        self.runs, self.finished = [], []
        self.workers = Workers("Test", self.reconcile, concurrency=concurrency, settings=SETTINGS)
        self.enqueue = self.workers.enqueue
        self.workers.start()

    async def reconcile(self, key):
        self.runs.append((now(), key, self.workers.is_periodic(key)))
        if self.acts:
            self.workers.note_action(key)
        await asyncio.sleep(self.takes)
        self.finished.append((now(), key))
        result = next(self.results, Requeue.done())
        if isinstance(result, BaseException):
            raise result
        return result

    @property
    def times(self):
        return [time for time, _, _ in self.runs]


@virtual
async def test_duplicates_merge_and_changes_go_before_periodic_reconciles():
    rig = Rig(takes=1, concurrency=1)
    for key, periodic in [(A, True), (B, True), (A, True), (C, False), (B, False), (C, True)]:
        rig.enqueue(key, periodic=periodic)
    assert rig.workers.depth == 3
    await asyncio.sleep(100)
    assert rig.runs == [(0, C, False), (1, B, False), (2, A, True)]


@virtual
async def test_changes_during_a_run_give_one_more_run():
    rig = Rig(Requeue.after(60), takes=5)
    rig.workers.enqueue_periodic(A)
    await asyncio.sleep(1)
    assert rig.workers.is_periodic(A)
    rig.enqueue(A)
    rig.workers.enqueue_periodic(A)
    assert not rig.workers.is_periodic(A)
    await asyncio.sleep(100)
    assert rig.runs == [(0, A, True), (5, A, False)]


@virtual
async def test_backoff_doubles_up_to_its_limit_and_is_reset_by_any_other_result(caplog):
    failures = [
        Requeue.backoff(),
        RuntimeError("a bug"),
        asyncio.CancelledError(),
        Requeue.backoff(),
    ]
    rig = Rig(*failures, Requeue.backoff(), Requeue.now(), Requeue.backoff())
    rig.enqueue(A)
    await asyncio.sleep(100)
    assert rig.times == [0, 1, 3, 7, 15, 23, 23, 24]
    assert "a bug" in caplog.text


@virtual
async def test_a_change_cuts_a_delay_short_and_the_interval_is_periodic():
    rig = Rig(Requeue.after(60, jitter=False), Requeue.after(60, jitter=False), Requeue.after(0))
    rig.enqueue(A)
    await asyncio.sleep(10)
    rig.enqueue(A)
    await asyncio.sleep(1000)
    assert rig.runs == [(0, A, False), (10, A, False), (70, A, True), (70.5, A, True)]


@virtual
async def test_jitter_spreads_intervals_both_ways():
    rig = Rig(*[Requeue.after(100)] * 200)
    rig.enqueue(A)
    await asyncio.sleep(30_000)
    gaps = [later - earlier for earlier, later in itertools.pairwise(rig.times)]
    assert 94.99 < min(gaps) < 98 and 102 < max(gaps) < 105.01


@virtual
async def test_stuck_periodic_reconciles_hold_up_neither_others_nor_changes():
    rig = Rig(takes=1000, concurrency=20)
    for number in range(50):
        rig.workers.enqueue_periodic(Key("ns", str(number)))
    await asyncio.sleep(100)
    assert rig.times == [0] * 4 + [2] * 4 + [4] * 2
    rig.enqueue(A)
    await asyncio.sleep(1)
    assert rig.runs[-1] == (100, A, False)
    await rig.workers.stop(0)


@pytest.mark.parametrize(
    ("acts", "timeout", "ends", "finished"),
    [(True, 60, 10, [(10, A)]), (True, 3, 4, []), (False, 60, 6, []), (False, 3, 4, [])],
)
@virtual
async def test_stopping_waits_for_running_actions_and_begins_no_other(
    acts, timeout, ends, finished
):
    rig = Rig(Requeue.now(), takes=10, concurrency=1, acts=acts)
    rig.enqueue(A)
    rig.enqueue(B)
    await asyncio.sleep(1)
    await rig.workers.stop(timeout)
    assert now() == ends
    await asyncio.sleep(100)
    assert (rig.times, rig.finished) == ([0], finished)


@pytest.mark.parametrize(("acts", "stuck"), [(False, 30), (True, 0)])
@virtual
async def test_reconciles_are_stuck_while_none_ends_and_none_has_an_action(acts, stuck):
    rig = Rig(takes=100, concurrency=2, acts=acts)
    await asyncio.sleep(1000)
    assert rig.workers.seconds_stuck == 0
    for key in (A, B, C):
        rig.enqueue(key)
        await asyncio.sleep(10)
    workers = rig.workers
    assert (workers.running, workers.due(Priority.CHANGE), workers.longest_reconcile) == (2, 1, 30)
    assert workers.seconds_stuck == stuck
    await asyncio.sleep(80 + stuck)
    assert workers.seconds_stuck == pytest.approx(stuck)
    await workers.stop(0)


@virtual
async def test_delays_keep_the_earliest_deadline_and_the_highest_priority():
    due = []
    queue = WorkQueue(lambda: due.append(now()))
    queue.add_after(A, Priority.CHANGE, 30)
    queue.add_after(A, Priority.PERIODIC, 10)
    queue.add_after(A, Priority.PERIODIC, 20)
    await asyncio.sleep(100)
    assert (due, queue.take(Priority.CHANGE), len(queue)) == ([10], A, 0)


@settings(derandomize=True, deadline=None)
@given(
    triggers=st.lists(st.tuples(st.sampled_from([A, B, C]), st.booleans(), st.integers(0, 4))),
    concurrency=st.integers(1, 3),
)
@virtual
async def test_no_trigger_is_lost_and_no_key_has_two_workers(triggers, concurrency):
    running, unanswered, faults = set(), set(), []

    async def reconcile(key):
        if key in running or len(running) >= concurrency:
            faults.append(key)
        running.add(key)
        unanswered.discard(key)
        await asyncio.sleep(3)
        running.discard(key)
        return Requeue.done()

    workers = Workers("Test", reconcile, concurrency=concurrency, settings=SETTINGS)
    workers.start()
    for key, periodic, pause in triggers:
        unanswered.add(key)
        workers.enqueue(key, periodic=periodic)
        await asyncio.sleep(pause)
    await asyncio.sleep(100)
    assert (faults, unanswered, running) == ([], set(), set())
