import asyncio

from helmrunner.concurrency.user_limiter import UserLimiter, counted


async def test_nobody_waits_behind_another_users_backlog():
    turns, started, finish = UserLimiter(at_once=3, per_user=2), asyncio.Queue(), {}

    async def preview(name):
        async with turns.take(name[0]):
            finish[name] = asyncio.Event()
            started.put_nowait(name)
            await finish[name].wait()

    async with asyncio.timeout(30), asyncio.TaskGroup() as group:
        names = ["a1", "a2", "a3", "a4", "b1", "c1"]
        tasks = {name: group.create_task(preview(name)) for name in names}
        assert [await started.get() for _ in range(3)] == ["a1", "a2", "b1"]
        finish["a1"].set()
        assert await started.get() == "c1"
        tasks["a3"].cancel()  # It holds one of its user's places while it stands in line.
        finish["b1"].set()
        assert await started.get() == "a4"
        for event in finish.values():
            event.set()


def test_a_count_ends_with_its_block():
    counts = {}
    with counted(counts, "ann"):
        with counted(counts, "ann"):
            assert counts == {"ann": 2}
        assert counts == {"ann": 1}
    assert counts == {}
