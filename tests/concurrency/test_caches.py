"""What the caches keep, share and drop."""

import asyncio

import pytest

from helmrunner.concurrency.lru import LRU
from helmrunner.concurrency.ttl_cache import AsyncTTLCache


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ("a1 b1 c1 d1", "bcd"),
        ("a1 b1 c1 a d1", "acd"),
        ("a1 b1 c2", "bc"),
        ("a1 b1 b2", "ab"),
        ("a1 b9", "b"),
        ("a9 b1", "b"),
    ],
)
def test_lru(steps, kept):
    """A step is a key to get, or a key to put and its weight."""
    cache = LRU(3)
    for key, *weight in steps.split():
        cache.put(key, key, weight=int(*weight)) if weight else cache.get(key)
    assert "".join(cache.get(key) or "" for key in "abcd") == kept


def asking(*outcomes, seconds=0):
    left = list(outcomes)

    async def ask():
        outcome = left.pop(0)
        await asyncio.sleep(seconds)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return ask


@pytest.mark.parametrize(("ttl", "results"), [(60, [False] * 3), (0, [False, 2, 3])])
async def test_callers_share_a_result_until_it_expires(ttl, results):
    cache, ask = AsyncTTLCache(ttl), asking(False, 2, 3)
    together = await asyncio.gather(cache.get("key", ask), cache.get("key", ask))
    assert [*together, await cache.get("key", ask)] == results


async def test_an_error_is_not_cached():
    cache, ask = AsyncTTLCache(60), asking(ValueError(), 2)
    with pytest.raises(ValueError):
        await cache.get("key", ask)
    assert await cache.get("key", ask) == 2


async def test_a_call_that_outlasts_the_ttl_is_not_joined():
    cache, ask = AsyncTTLCache(0.01), asking(1, 2, seconds=0.1)
    slow = asyncio.create_task(cache.get("key", ask))
    await asyncio.sleep(0)
    await asyncio.sleep(0.02)
    assert (await cache.get("key", ask), await slow) == (2, 1)


async def test_a_cancelled_caller_leaves_the_call_to_the_others():
    cache, ask = AsyncTTLCache(60), asking(1, 2, seconds=0.01)
    leaving = asyncio.create_task(cache.get("key", ask))
    await asyncio.sleep(0)
    leaving.cancel()
    assert await cache.get("key", ask) == 1
