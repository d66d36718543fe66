"""When a tracker enqueues its release. The watch events are made up, so no cluster is needed."""

import asyncio
from types import SimpleNamespace

import pytest

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.concurrency.backoff import Backoff
from helmrunner.controller.releases.drift.detector import DriftDetector
from helmrunner.controller.releases.live_objects.tracker import Policy, Tracker
from helmrunner.controller.runtime.watch_pool import WatchPool
from helmrunner.kube import errors
from helmrunner.kube.watch import WatchEvent
from helmrunner.release.objects.manifest import ObjectId

WEB = ObjectId("", "v1", "ConfigMap", "apps", "web")
CONFIG = object()


class FakePool(WatchPool):
    def start(self, state, handle, cluster, **_):
        self.states.add(state)
        self.state, self.handle = state, handle

    def edit(self, version):
        metadata = {"namespace": "apps", "name": "web", "resourceVersion": version}
        self.handle(WatchEvent("MODIFIED", {"metadata": metadata}))


class Watcher:
    """A tracker that has read the object at version 10."""

    def __init__(self, pool, **policy):
        self._calls = []
        self.tracker = Tracker(pool, Policy(**policy), lambda: self._calls.append(None))
        self.tracker.watch(CONFIG, {WEB: CONFIG_MAP})
        self.tracker.mark_seen({WEB: "10"})

    async def enqueues(self):
        await asyncio.sleep(0.01)
        count, self._calls = len(self._calls), []
        return count


@pytest.fixture
def pool():
    return FakePool()


async def test_only_a_newer_version_counts_and_is_returned_once(pool):
    web = Watcher(pool)
    pool.edit("9")
    pool.edit("10")
    assert (await web.enqueues(), web.tracker.take_changes()) == (0, set())
    pool.edit("11")
    pool.edit("12")
    assert (await web.enqueues(), web.tracker.take_changes()) == (1, {WEB})
    assert web.tracker.take_changes() == set()


@pytest.mark.parametrize(("read", "enqueues"), [({WEB: "11"}, 0), ({WEB: "10"}, 1), ({}, 0)])
async def test_a_change_during_a_pause_counts_unless_it_was_read(pool, read, enqueues):
    web = Watcher(pool)
    web.tracker.pause()
    pool.edit("11")
    assert await web.enqueues() == 0
    web.tracker.mark_seen(read)
    assert await web.enqueues() == enqueues


async def test_an_object_that_the_watch_does_not_show_enqueues_once(pool):
    web = Watcher(pool)
    pool.handle(WatchEvent("SYNCED", {}))
    assert (await web.enqueues(), web.tracker.take_changes()) == (1, {WEB})
    web.tracker.watch(CONFIG, {WEB: CONFIG_MAP})
    web.tracker.mark_seen({WEB: "10"})
    assert await web.enqueues() == 0


async def test_trackers_share_a_watch_until_the_last_is_closed(pool):
    first = Watcher(pool)
    pool.edit("11")
    second = Watcher(pool)
    assert (len(pool.states), await second.enqueues()) == (1, 1)
    first.tracker.close()
    assert len(pool.states) == 1
    second.tracker.enqueue_soon()
    second.tracker.close()
    second.tracker.watch(CONFIG, {WEB: CONFIG_MAP})
    second.tracker.enqueue_soon()
    assert (pool.states, pool.shared, await second.enqueues()) == (set(), {}, 0)


async def test_spacing_delays_the_second_enqueue_but_not_an_earlier_deadline(pool):
    web = Watcher(pool, spacing=60)
    pool.edit("11")
    assert await web.enqueues() == 1
    pool.edit("12")
    assert await web.enqueues() == 0
    web.tracker.enqueue_after(0)
    assert await web.enqueues() == 1


async def test_an_edit_enqueues_once_after_a_drift_retry_that_ran_no_check(pool):
    enqueued = asyncio.Queue()
    detector = DriftDetector(SimpleNamespace(watches=pool), enqueued.put_nowait, None)
    release = SimpleNamespace(key="web", metadata=SimpleNamespace(generation=1))
    tracker = detector._state(release, SimpleNamespace(version=1)).tracker
    tracker.watch(CONFIG, {WEB: CONFIG_MAP})
    tracker.mark_seen({WEB: "10"})
    tracker.enqueue_after(0)
    assert await enqueued.get() == "web"
    pool.edit("11")
    assert await asyncio.wait_for(enqueued.get(), 5) == "web"
    pool.edit("12")
    await asyncio.sleep(0.7)
    assert enqueued.empty()


async def test_a_refused_watch_enqueues_once_and_only_if_the_policy_says_so(pool):
    polling, other = Watcher(pool, on_blind=True), Watcher(pool)
    for expected in (1, 0):
        pool.state.failed(errors.from_status(403, {"message": "forbidden"}))
        assert (await polling.enqueues(), await other.enqueues()) == (expected, 0)
    assert polling.tracker.is_blind


async def test_the_retry_delay_doubles_until_a_read_works(pool):
    tracker, delays = Watcher(pool, backoff=Backoff(1, 3)).tracker, []
    for failed in (True, True, True, False, True):
        tracker.note_result(failed=failed)
        delays.append(tracker.retry_delay)
    assert delays == [1, 2, 3, 0, 1]
