"""The server's work follows what has changed or is asked for, and not the number of releases."""

import asyncio
import collections
import gc
from types import SimpleNamespace

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key
from helmrunner.concurrency.tasks import background
from helmrunner.concurrency.turns import Turns
from helmrunner.operations.effects import deletion
from helmrunner.projects.watch import ProjectWatch
from helmrunner.release.target import Target
from helmrunner.server import version_check
from helmrunner.server.auth.authentication import User
from helmrunner.server.auth.authorization import Authorizer
from helmrunner.server.release_cache import ReleaseCache
from helmrunner.server.release_feed import ReleaseFeed
from tests.support.browser import report_running, unreconciled
from tests.support.waiting import eventually

ADMIN = User("ann", groups=("system:masters",))


@pytest.fixture
async def cache(kube):
    async with ProjectWatch(kube) as projects:
        releases = ReleaseCache(kube, projects)
        async with background(releases.run()):
            await eventually(lambda: not releases.why_not_ready)
            yield releases


async def create(kube, cache, *objects):
    created = [await kube.create(HELM_RELEASE, each) for each in objects]
    await eventually(lambda: cache.releases.keys() >= set(map(Key.of, created)))
    return created


async def test_a_watch_looks_only_at_namespaces_that_changed(kube, cache, namespace, neighbour):
    own, looks = (namespace, neighbour), collections.Counter()

    def matching(group):
        looks[group.key.namespace] += 1
        return group.releases if group.key.namespace in own else {}

    async def next_names():
        _, data = await feed.next_event(ADMIN)
        return [each.name for each in data.items], list(data.removed)

    server = SimpleNamespace(
        releases=cache,
        turns=Turns(),
        authorizer=Authorizer(kube, seconds=600),
        settings=SimpleNamespace(recheck_seconds=600),
    )
    feed = ReleaseFeed(server, matching, or_list=True)
    await create(kube, cache, unreconciled(neighbour, "a"), unreconciled(namespace, "c"))
    assert await next_names() == (["c", "a"], [])
    assert await feed.next_event(ADMIN) is None
    await create(kube, cache, unreconciled(namespace, "d"), unreconciled(namespace, "b"))
    assert await next_names() == (["b", "d"], [])
    await kube.request("DELETE", HELM_RELEASE.path(namespace))
    await eventually(lambda: namespace not in cache.groups)
    assert await next_names() == ([], [f"{namespace}/{name}" for name in "bcd"])
    assert [looks[each] for each in own] == [2, 1]


async def test_the_cache_keeps_one_key_of_a_release(kube, cache, namespace):
    """The garbage collector visits each, and stops the event loop meanwhile."""
    await create(kube, cache, *(unreconciled(namespace, f"web-{n}") for n in range(10)))
    assert len(cache.groups[namespace].releases) == 10
    gc.collect()
    keys = [each for each in gc.get_objects() if type(each) is Key and each.namespace == namespace]
    assert 10 <= len(keys) < 20


async def test_a_deletion_finds_another_owner_without_a_list(kube, cache, namespace, monkeypatch):
    names = {"first": "x", "second": "x", "alone": "alone"}
    objects = [unreconciled(namespace, name, releaseName=each) for name, each in names.items()]
    _, second, alone = map(HelmRelease.parse, await create(kube, cache, *objects))
    await report_running(kube, namespace, "first", "1.0.0")  # It names the Helm release `x`.
    stored = {"status": {"storageNamespace": namespace}}
    await kube.patch(HELM_RELEASE, namespace, "first", stored, subresource="status")
    first = Key(namespace, "first")

    async def owner(release, labelled, naming):
        return await deletion._other_owner(kube, release, Target.desired(release), labelled, naming)

    cases = [(second, first), (second, None), (second, alone.key), (alone, first), (alone, None)]
    listed = [await owner(*each, lambda _: None) for each in cases]
    monkeypatch.setattr(kube, "list", None)
    assert [await owner(*each, cache.naming) for each in cases] == listed
    assert listed == [first, first, first, None, None]


async def test_a_check_of_versions_unpacks_one_release_of_each_source(kube, cache, namespace):
    objects = [unreconciled(namespace, name) for name in "abcd"]
    objects[3]["spec"]["chart"]["spec"]["sourceRef"]["name"] = "quick"
    await create(kube, cache, *objects)
    begun, answers = [], asyncio.Event()

    async def of_object(obj, _):
        begun.append(key := Key.of(obj))
        if key.name != "d":
            await answers.wait()
        return key

    groups = await version_check.read(kube, cache.releases, namespace)
    survey = SimpleNamespace(of_object=of_object)
    async with background(version_check.check(survey, groups, None)) as checking:
        await eventually(lambda: Key(namespace, "d") in begun)
        assert len(begun) == 2
        answers.set()
        assert [each.name for each in await checking] == list("abcd")
