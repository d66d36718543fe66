"""The wrappers for released names of the controller."""

import asyncio
from pathlib import Path

from helmrunner.api.resources import Key
from helmrunner.concurrency.requeue import Requeue
from helmrunner.controller.runtime import workers as module
from helmrunner.controller.settings import Settings


async def test_before_action_finds_its_reconcile_from_a_child_task():
    began, may_go_on, story = asyncio.Event(), asyncio.Event(), []

    async def act():
        module.before_action()
        began.set()
        await may_go_on.wait()
        try:
            module.before_action()
        except module.Stopping:
            story.append("stopping")

    async def reconcile(_):
        await asyncio.create_task(act())
        return Requeue.done()

    module.before_action()  # Outside a reconcile, it does nothing.
    settings = Settings(cache_dir=Path(), tools=Path())
    workers = module.Workers("Test", reconcile, concurrency=1, settings=settings)
    workers.start()
    workers.enqueue(Key("apps", "web"))
    await began.wait()
    assert workers.seconds_stuck == 0
    asyncio.get_running_loop().call_soon(may_go_on.set)
    await workers.stop(5)
    assert story == ["stopping"]
