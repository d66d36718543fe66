import weakref

import pydantic
import pytest

from helmrunner.api.resources import HELM_REPOSITORY, Key
from helmrunner.api.selectors import Selector
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.controller.runtime.store import PARSED_KEPT, Store, Unparsable

KEY = Key("ns", "a")


def raw(version, *, uid="1", url="u", shard="x", **metadata):
    return {
        "metadata": {
            **KEY._asdict(),
            "uid": uid,
            "resourceVersion": str(version),
            "labels": {"shard": shard},
            **metadata,
        },
        "spec": {"url": url},
    }


def recording(store):
    seen = []
    store.subscribe(
        lambda *pair: seen.append(tuple(o and int(o.metadata.resource_version) for o in pair))
    )
    return seen


@pytest.mark.parametrize(
    ("news", "changes"),
    [
        pytest.param([raw(9), raw(10), raw(10), raw(9)], [(None, 9), (9, 10)], id="late and twice"),
        pytest.param([raw(1), ("gone", raw(3)), raw(2)], [(None, 1), (1, None)], id="no return"),
        pytest.param([("gone", raw(3)), raw(2)], [], id="deleted before it was seen"),
        pytest.param(
            [raw(1), raw(3, uid="2"), ("gone", raw(2))],
            [(None, 1), (1, None), (None, 3)],
            id="created again",
        ),
        pytest.param(
            [raw(1), raw(3, shard="y"), raw(2), raw(4)],
            [(None, 1), (1, None), (None, 4)],
            id="to another shard and back",
        ),
        pytest.param(
            [raw(1), raw(2, url=[]), raw(3)], [(None, 1), (1, None), (None, 3)], id="unparsable"
        ),
    ],
)
def test_news_in_any_order(news, changes):
    store = Store(HelmRepository, None, selector=Selector("shard=x"))
    store.subscribe(lambda old, new: 1 / 0)
    seen = recording(store)
    for item in news:
        if isinstance(item, tuple):
            store.observe_removal(item[1])
        else:
            store.observe(item)
    assert seen == changes


def test_remember_returns_the_newest_state_without_adopting_strangers():
    store = Store(HelmRepository, None, selector=Selector("shard=x"))
    bulky = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "kept": "yes"}
    store.observe(raw(5, annotations=bulky))
    assert store.remember(raw(4)).metadata.annotations == {"kept": "yes"}
    assert store.remember(raw(6, shard="y")).metadata.labels == {"shard": "y"}
    assert store.values() == []
    with pytest.raises(Unparsable, match=r"HelmRepository ns/a is invalid: spec\.url") as refusal:
        store.remember(raw(7, url=["hunter2"]))
    assert "hunter2" not in str(refusal.value)
    assert not isinstance(refusal.value.__cause__, pydantic.ValidationError)


def test_indexes_follow_changes():
    store = Store(HelmRepository, None)
    store.observe(raw(1, url="old"))
    store.index("url", lambda repository: [repository.spec.url])
    assert store.lookup("url", "old") == {KEY}
    store.observe(raw(2, url="new"))
    assert (store.lookup("url", "old"), store.lookup("url", "new")) == (set(), {KEY})
    store.observe_removal(raw(3))
    assert store.lookup("url", "new") == set()


async def test_live_reads_catch_up_without_a_watch(kube, namespace, create_repository):
    for name in ("changed", "deleted", "moved", "refreshed"):
        await create_repository(name)
    store = Store(HelmRepository, kube, namespace=namespace, selector=Selector("!moved"))
    await store.prime()
    await create_repository("added")
    await kube.patch(HELM_REPOSITORY, namespace, "changed", {"spec": {"suspend": True}})
    await kube.patch(HELM_REPOSITORY, namespace, "moved", {"metadata": {"labels": {"moved": ""}}})
    await kube.delete(HELM_REPOSITORY, namespace, "deleted")
    await kube.delete(HELM_REPOSITORY, namespace, "refreshed")

    assert await store.refresh(Key(namespace, "refreshed")) is None
    assert len(store.values()) == 3
    await store.resync()
    assert await store.refresh(Key(namespace, "moved")) is None
    suspended = {r.metadata.name: r.spec.suspend for r in store.values()}
    assert suspended == {"added": False, "changed": True}


def crowd(store, count, version):
    for number in range(count):
        store.observe(raw(version, name=f"other-{number}"))


def test_only_the_recently_used_objects_stay_parsed():
    store, parsed = Store(HelmRepository, None), []
    store.subscribe(lambda _, new: parsed.append(weakref.ref(new)))
    crowd(store, 4 * PARSED_KEPT, 1)
    assert sum(each() is not None for each in parsed) == PARSED_KEPT
    assert [each.spec.url for each in store.values()] == ["u"] * 4 * PARSED_KEPT


def test_an_object_that_was_packed_changes_and_goes_like_any_other():
    store = Store(HelmRepository, None)
    store.index("url", lambda source: [source.spec.url])
    first = store.remember(raw(1, url="one", managedFields=[{}]))
    seen = []
    store.subscribe(lambda old, new: (old or new).key == KEY and seen.append((old, new)))

    crowd(store, PARSED_KEPT, 1)
    second = store.remember(raw(2, url="two"))
    assert (store.lookup("url", "one"), store.lookup("url", "two")) == (set(), {KEY})
    crowd(store, PARSED_KEPT, 2)
    assert store.remember(raw(1, url="one")) == second
    crowd(store, PARSED_KEPT, 3)
    store.observe_removal(raw(3))
    assert seen == [(first, second), (second, None)]
    assert (store.get(KEY), store.lookup("url", "two")) == (None, set())
