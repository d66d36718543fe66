import pytest

from helmrunner.api.resources import HELM_REPOSITORY
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.controller.runtime.status import add_finalizer, remove_finalizer, write_status
from helmrunner.controller.runtime.store import Store
from helmrunner.kube import errors


@pytest.fixture
def store(kube):
    return Store(HelmRepository, kube)


async def test_status_is_written_only_where_it_differs(kube, store, create_repository, monkeypatch):
    first = store.remember(await create_repository("a"))
    sent, request = [], kube.request

    async def counting(method, path, **options):
        sent.append(options.get("body", {}).get("status"))
        return await request(method, path, **options)

    monkeypatch.setattr(kube, "request", counting)
    status = first.status.replace(observed_generation=1, url="u")
    written = await write_status(kube, store, first, status)
    assert written.status == status and store.get(first.key) is written
    await write_status(kube, store, first, status)
    await write_status(kube, store, first, status.replace(url=""), manager="source-controller")
    assert sent == [{"observedGeneration": 1, "url": "u"}, {"url": None}]

    live = await kube.get(HELM_REPOSITORY, *first.key)
    assert live["status"] == {"observedGeneration": 1}
    owners = {(m["manager"], m.get("subresource")) for m in live["metadata"]["managedFields"]}
    assert ("helm-controller", "status") in owners


async def test_status_survives_a_changed_spec_but_never_reaches_a_successor(
    kube, store, create_repository
):
    obj = store.remember(await create_repository("a"))
    await kube.patch(HELM_REPOSITORY, *obj.key, {"spec": {"suspend": True}})
    obj = await write_status(kube, store, obj, obj.status.replace(url="u"))
    assert (obj.spec.suspend, obj.status.url) == (True, "u")

    await kube.delete(HELM_REPOSITORY, *obj.key)
    successor = await create_repository("a")
    with pytest.raises(errors.NotFound, match="created again"):
        await write_status(kube, store, obj, obj.status.replace(url="other"))
    assert await kube.get(HELM_REPOSITORY, *obj.key) == successor
    assert store.get(obj.key).metadata.uid == successor["metadata"]["uid"]


async def test_finalizers_of_others_are_kept(kube, store, create_repository):
    obj = store.remember(await create_repository("a"))

    async def set_finalizers(*names):
        await kube.patch(HELM_REPOSITORY, *obj.key, {"metadata": {"finalizers": names}})

    await set_finalizers("x.io/one")
    obj = await add_finalizer(kube, store, obj)
    assert obj.metadata.finalizers == ["x.io/one", "finalizers.fluxcd.io"]
    await set_finalizers("finalizers.fluxcd.io", "x.io/two")
    await remove_finalizer(kube, store, obj)
    assert store.get(obj.key).metadata.finalizers == ["x.io/two"]

    await set_finalizers("finalizers.fluxcd.io")
    await kube.delete(HELM_REPOSITORY, *obj.key)
    obj = await store.refresh(obj.key)
    await remove_finalizer(kube, store, obj)
    assert (store.get(obj.key), await kube.find(HELM_REPOSITORY, *obj.key)) == (None, None)
    await remove_finalizer(kube, store, obj)
