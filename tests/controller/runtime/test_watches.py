import asyncio
import contextlib
import dataclasses

from helmrunner.api import resources
from helmrunner.api.meta import KubeObject
from helmrunner.api.resources import HELM_REPOSITORY, Key, Resource
from helmrunner.api.selectors import Selector
from helmrunner.api.sources.helmrepository import HelmRepository
from helmrunner.controller.runtime import kopf_watches
from helmrunner.controller.runtime.store import Store
from helmrunner.controller.runtime.watches import Watcher
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import TokenFile
from tests.support import faulty_proxy
from tests.support.waiting import eventually


@contextlib.asynccontextmanager
async def watching(config, store):
    watcher = Watcher(config, [store])
    task = asyncio.create_task(watcher.run())
    try:
        yield watcher
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def names(store):
    return {obj.metadata.name for obj in store.values()}


async def test_watches_need_few_rights_follow_a_rotated_token_and_write_nothing(
    kube, kubectl, namespace, create_repository, tmp_path, caplog
):
    kubectl("create", "role", "reader", "--verb=list,watch", "--resource=helmrepositories")
    account = f"--serviceaccount={namespace}:default"
    kubectl("create", "rolebinding", "reader", "--role=reader", account)
    token = tmp_path / "token"
    token.write_text("expired")
    config = dataclasses.replace(
        kube.config, credentials=TokenFile(token), client_certificate=None, client_key=None
    )
    await config.credentials.header()
    token.write_text(kubectl("create", "token", "default"))

    untouched = await create_repository("untouched")
    for name in ("missed", "deleted", "moved"):
        await create_repository(name)
    store = Store(HelmRepository, kube, namespace=namespace, selector=Selector("!moved"))
    await store.prime()
    await kube.delete(HELM_REPOSITORY, namespace, "missed")

    async with watching(config, store) as watcher:
        assert watcher.unwatched() == ["HelmRepository"]
        await eventually(lambda: not watcher.unwatched() and "missed" not in names(store), 20)
        await create_repository("added")
        await create_repository("foreign", labels={"moved": ""})
        await kube.delete(HELM_REPOSITORY, namespace, "deleted")
        move = {"metadata": {"labels": {"moved": ""}}}
        await kube.patch(HELM_REPOSITORY, namespace, "moved", move)
        await eventually(lambda: names(store) == {"untouched", "added"}, 20)
    assert await kube.get(HELM_REPOSITORY, namespace, "untouched") == untouched
    assert [r.getMessage() for r in caplog.records if r.levelname in ("WARNING", "ERROR")] == []


async def test_a_primed_store_is_not_listed_again(kube, namespace, create_repository, monkeypatch):
    for name in ("kept", "deleted"):
        await create_repository(name)
    store, observed, resyncs = Store(HelmRepository, kube, namespace=namespace), [], []
    await store.prime()
    await kube.delete(HELM_REPOSITORY, namespace, "deleted")
    await create_repository("added")

    def observe(raw):
        observed.append(raw["metadata"]["name"])
        Store.observe(store, raw)

    async def resync():
        resyncs.append(store)

    monkeypatch.setattr(store, "observe", observe)
    monkeypatch.setattr(store, "resync", resync)
    async with watching(kube.config, store):
        await eventually(lambda: names(store) == {"kept", "added"}, 20)
    assert (observed, resyncs) == (["added"], [])


async def test_a_primed_version_that_has_expired_leads_to_a_list(
    kube, namespace, create_repository, tmp_path
):
    await create_repository("deleted")
    store = Store(HelmRepository, kube, namespace=namespace)
    await store.prime()
    await kube.delete(HELM_REPOSITORY, namespace, "deleted")
    await create_repository("added")
    async with faulty_proxy.serve(kube, tmp_path) as proxy:
        proxy.fail(f"resourceVersion={store.primed_version}", faulty_proxy.EXPIRY)
        async with watching(ClusterConfig.load(proxy.kubeconfig), store) as watcher:
            await eventually(lambda: names(store) == {"added"} and not watcher.unwatched(), 20)


async def test_watches_come_back_after_kopf_has_ended(
    kube, kubectl, namespace, caplog, monkeypatch
):
    monkeypatch.setattr(kopf_watches, "RETRY_DELAY", 0.2)
    monkeypatch.setattr("helmrunner.controller.runtime.watches.RESTART_AFTER", 3)

    class Widget(KubeObject):
        resource = Resource(f"{namespace}.test", "v1", "widgets", "Widget")

    schema = {"openAPIV3Schema": {"type": "object"}}
    crd = {
        "metadata": {"name": f"widgets.{namespace}.test"},
        "spec": {
            "group": Widget.resource.group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    name = crd["metadata"]["name"]

    async def serve(served):
        patch = [{"op": "replace", "path": "/spec/versions/0/served", "value": served}]
        await kube.patch(resources.CRD, "", name, patch, kind="json")

    await kube.create(resources.CRD, crd)
    try:
        kubectl("wait", "--for=condition=Established", f"crd/{name}")
        widget = {"apiVersion": Widget.resource.api_version, "kind": "Widget"}
        await kube.create(Widget.resource, widget | {"metadata": Key(namespace, "a")._asdict()})
        store = Store(Widget, kube)
        async with watching(kube.config, store) as watcher:
            await eventually(lambda: names(store) == {"a"} and not watcher.unwatched(), 20)
            await serve(False)
            await eventually(lambda: "will be restarted" in caplog.text, 30)
            assert watcher.unwatched() == ["Widget"]
            # It comes back too late for the next run of kopf as well.
            await eventually(lambda: "Unresolved resources" in caplog.text, 30)
            await serve(True)
            await eventually(lambda: not watcher.unwatched(), 20)
            await kube.delete(Widget.resource, namespace, "a")
            await eventually(lambda: not names(store), 20)
    finally:
        await kube.delete(resources.CRD, "", name)
