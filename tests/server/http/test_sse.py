import asyncio

import pytest

from helmrunner.concurrency.tasks import cancel_and_wait
from helmrunner.concurrency.turns import Turns
from helmrunner.server.http import sse
from helmrunner.server.models.releases import Release, ReleaseSnapshot

HEARTBEAT = "event: heartbeat\ndata: {}\n\n"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(sse, "_ITEMS_PER_PIECE", 2)


def snapshot(size):
    own = {"namespace": "shop", "state": "Ready", "message": '"items":[]}\n\n'}
    data = ReleaseSnapshot(items=[Release(name=f"web-{n}", **own) for n in range(size)])
    return data, f"event: snapshot\ndata: {data.model_dump_json()}\n\n"


@pytest.mark.parametrize("size", [0, 2, 3, 6])
async def test_a_large_event_is_sent_in_pieces_with_nothing_between_them(size):
    sent, (data, text) = [], snapshot(size)

    async def send(message):
        sent.append(message["body"].decode())

    write = sse._Writer(send, Turns()).write
    await asyncio.gather(write("snapshot", data), write("heartbeat"))
    assert "".join(sent) == text + HEARTBEAT
    assert max(each.count("web-") for each in sent) <= 2


async def test_an_event_that_was_cut_off_is_finished_before_the_next():
    sent, (data, text) = [], snapshot(6)
    is_full, is_read = asyncio.Event(), asyncio.Event()

    async def send(message):
        if sent:
            is_full.set()
            await is_read.wait()
        sent.append(message["body"].decode())

    write = sse._Writer(send, Turns()).write
    writing = asyncio.create_task(write("snapshot", data))
    await is_full.wait()
    await cancel_and_wait(writing)
    is_read.set()
    await write("heartbeat")
    assert "".join(sent) == text + HEARTBEAT
