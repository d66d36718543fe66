import asyncio
from types import SimpleNamespace

import pytest

from helmrunner.helm.actions import concurrency


@pytest.fixture
async def actions(monkeypatch):
    """Starts actions that never end, and gives their tasks and the indexes of those let in."""
    monkeypatch.setattr(concurrency, "IDLE_SECONDS", 0)
    tasks, started = [], []

    async def act(limits, index, idle):
        async with limits.slot() as slot:
            started.append(index)
            slot.move_to_waiting_when(lambda: 0.0 if idle else None)
            await asyncio.Event().wait()

    async def start(idle, **bounds):
        limits = concurrency.Capacity(**bounds)
        tasks.extend(asyncio.create_task(act(limits, index, idle)) for index in range(8))
        await settle()
        return tasks, started

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def settle():
    for _ in range(50):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("idle", "ended", "before", "after"),
    [
        pytest.param(False, 0, 2, 3, id="working"),
        pytest.param(False, 5, 2, 2, id="queued"),
        pytest.param(True, 0, 5, 6, id="waiting"),
        pytest.param(True, 4, 5, 6, id="waiting for room to wait"),
    ],
)
async def test_an_ended_action_frees_exactly_what_it_held(actions, idle, ended, before, after):
    tasks, started = await actions(idle, working=2, waiting=3)
    assert started == list(range(before))
    tasks[ended].cancel()
    await settle()
    assert started == list(range(after))


async def test_pauses_count_as_waiting_and_a_refused_action_holds_nothing(monkeypatch):
    clock, ended, since = [0.0], [], [None]
    monkeypatch.setattr(concurrency, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(concurrency, "IDLE_SECONDS", 0)
    limits = concurrency.Capacity(working=1, waiting=1, on_end=ended.append)
    async with limits.slot() as slot:
        slot.move_to_waiting_when(lambda: since[0])
        for clock[0], since[0] in [(1, None), (5, 2), (6, 2), (7, None), (9, 8), (10, None)]:
            await settle()
        assert limits.counts == {"queued": 0, "working": 0, "waiting": 1}
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            async with limits.slot(lambda: 1 / 0):
                pass
    assert ended == [concurrency.Times(queued=0, working=5, waiting=5)]
    assert not any(limits.counts.values())
