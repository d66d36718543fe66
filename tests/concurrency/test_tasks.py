"""No task outlives the call or block that started it."""

import asyncio

import pytest

from helmrunner.concurrency.tasks import background, cancel_and_wait, first_to_finish


async def forever(ended):
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        ended.append(True)


async def fail():
    raise ValueError("failed")


@pytest.mark.parametrize("count", [0, 1, 3])
async def test_cancel_and_wait_waits_for_clean_up_and_drops_errors(count):
    ended = []
    tasks = [asyncio.create_task(each) for each in [fail(), *map(forever, [ended] * count)]]
    await asyncio.sleep(0)
    await cancel_and_wait(*tasks)
    assert len(ended) == count


async def test_background_work_ends_with_a_block_that_fails():
    ended = []
    with pytest.raises(ValueError):
        async with background(forever(ended)):
            await asyncio.sleep(0)
            await fail()
    assert ended


async def test_first_to_finish_prefers_the_earlier_argument():
    ended = []
    assert (
        await first_to_finish(forever(ended), asyncio.sleep(0, "a"), asyncio.sleep(0, "b")) == "a"
    )
    assert ended


@pytest.mark.parametrize(("error", "others"), [(ValueError, [fail]), (TimeoutError, [])])
async def test_first_to_finish_stops_the_rest_at_an_error_or_a_timeout(error, others):
    ended = []
    with pytest.raises(error):
        async with asyncio.timeout(0.05):
            await first_to_finish(forever(ended), *(other() for other in others))
    assert ended
