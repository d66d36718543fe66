import asyncio
import threading
from types import SimpleNamespace

from helmrunner.operations.read.rollout import rollouts
from helmrunner.server.context import Services
from helmrunner.server.routes.rollout import _in_turn
from tests.support.waiting import eventually


async def test_one_users_requests_take_one_thread_and_delay_no_other_user(monkeypatch):
    server = SimpleNamespace(rollouts=Services.__dataclass_fields__["rollouts"].default_factory())
    started, finish = [], threading.Event()
    monkeypatch.setattr(rollouts, "of", lambda name, _: started.append(name) or finish.wait())
    names = [*["ann"] * 20, "bob"]
    calls = asyncio.gather(*(_in_turn(server, SimpleNamespace(name=n), n, None) for n in names))
    try:
        await eventually(lambda: "bob" in started)
        assert started.count("ann") <= 1
    finally:
        finish.set()
        await calls
    assert len(started) == len(names)
