import asyncio

import pytest

from helmrunner.helm import capacity


@pytest.fixture
async def actions(monkeypatch):
    """Starts actions that never end, and gives their tasks and the indexes of those let in."""
    monkeypatch.setattr(capacity, "IDLE_SECONDS", 0)
    tasks, admitted = [], []

    async def act(limits, index, idle):
        async with limits.slot() as slot:
            admitted.append(index)
            slot.step_aside_when(lambda: 0.0 if idle else None)
            await asyncio.Event().wait()

    async def start(idle, **bounds):
        limits = capacity.Capacity(**bounds)
        tasks.extend(asyncio.create_task(act(limits, index, idle)) for index in range(8))
        await settle()
        return tasks, admitted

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
    tasks, admitted = await actions(idle, working=2, waiting=3)
    assert admitted == list(range(before))
    tasks[ended].cancel()
    await settle()
    assert admitted == list(range(after))
