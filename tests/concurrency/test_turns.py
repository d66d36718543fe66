import asyncio

from helmrunner.concurrency.turns import Turns


async def test_tasks_that_wake_together_go_on_in_separate_rounds():
    turns, story = Turns(), []

    async def work(name):
        await turns.wait()
        story.append(name)
        asyncio.get_running_loop().call_soon(story.append, "next round")

    await asyncio.gather(*map(work, "abc"))
    assert story[:5] == ["a", "next round", "b", "next round", "c"]
