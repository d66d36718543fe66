import asyncio
import contextlib

import pytest

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.kube import errors, watch


def put(kube, namespace, name, value="", *, mine="yes"):
    metadata = {"namespace": namespace, "name": name, "labels": {"mine": mine}}
    obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"x": value}}
    return kube.apply(CONFIG_MAP, obj)


def following(kube, namespace):
    return contextlib.aclosing(watch.follow(kube, CONFIG_MAP, namespace, labels="mine=yes"))


async def take(changes, count):
    async with asyncio.timeout(30):
        taken = [await anext(changes) for _ in range(count)]
    return [(type_, obj.get("metadata", {}).get("name")) for type_, obj in taken]


async def test_what_exists_then_what_changes(kube, namespace):
    await put(kube, namespace, "a")
    async with following(kube, namespace) as changes:
        assert await take(changes, 2) == [("ADDED", "a"), ("SYNCED", None)]
        await put(kube, namespace, "other", mine="no")
        await put(kube, namespace, "b", "longer than one read " * 30_000)
        await put(kube, namespace, "a", "changed")
        await kube.delete(CONFIG_MAP, namespace, "b")
        assert await take(changes, 3) == [("ADDED", "b"), ("MODIFIED", "a"), ("DELETED", "b")]


async def test_changes_during_an_expired_watch_are_reported_once(kube, namespace, monkeypatch):
    def expire_once(*_, **__):
        monkeypatch.undo()
        raise errors.from_status(410, {"message": "too old resource version"})

    for name in "abc":
        await put(kube, namespace, name)
    async with following(kube, namespace) as changes:
        await take(changes, 4)
        monkeypatch.setattr(kube, "watch", expire_once)
        await kube.delete(CONFIG_MAP, namespace, "a")
        await put(kube, namespace, "b", "changed")
        await put(kube, namespace, "d")
        assert set(await take(changes, 3)) == {("DELETED", "a"), ("MODIFIED", "b"), ("ADDED", "d")}
        await put(kube, namespace, "e")
        assert await take(changes, 1) == [("ADDED", "e")]


async def test_without_retry_an_expired_watch_is_raised(kube, namespace, monkeypatch):
    def expire(*_, **__):
        raise errors.from_status(410, {"message": "too old resource version"})

    monkeypatch.setattr(kube, "watch", expire)
    changes = watch.follow(kube, CONFIG_MAP, namespace, labels="mine=yes", retry=False)
    assert await take(changes, 1) == [("SYNCED", None)]
    with pytest.raises(errors.ApiError, match="too old"):
        await take(changes, 1)


async def test_a_page_and_a_burst_let_other_tasks_run(kube, namespace, monkeypatch):
    monkeypatch.setattr(watch, "_EVENTS_PER_ROUND", 2)

    async def others_run_amid(events):
        await anext(changes)  # With this one, the others have been sent.
        ran = asyncio.Event()
        asyncio.get_running_loop().call_soon(ran.set)
        for _ in range(events - 1):
            await anext(changes)
        return ran.is_set()

    await asyncio.gather(*(put(kube, namespace, name) for name in "abc"))
    async with following(kube, namespace) as changes:
        assert await others_run_amid(3)
        assert await take(changes, 1) == [("SYNCED", None)]
        await asyncio.gather(*(put(kube, namespace, name, "changed") for name in "abc"))
        assert await others_run_amid(3)


async def test_missing_rights_are_raised(kube, namespace):
    async with following(kube.impersonating("nobody"), namespace) as changes:
        with pytest.raises(errors.Forbidden):
            await take(changes, 1)
