from helmrunner.api.resources import CONFIG_MAP, HELM_REPOSITORY, NAMESPACE
from tests.support import namespaces
from tests.support.controller import DEDICATED
from tests.support.waiting import eventually


async def test_no_finalizer_holds_a_tests_namespace_for_good(kube, namespace):
    metadata = {"namespace": namespace, "name": "held", "labels": {DEDICATED: "nobody"}}
    held = {"metadata": metadata | {"finalizers": ["example.test/hold"]}}
    await kube.create(CONFIG_MAP, held)
    kind = {"apiVersion": HELM_REPOSITORY.api_version, "kind": HELM_REPOSITORY.kind}
    await kube.create(HELM_REPOSITORY, kind | held | {"spec": {"url": "http://127.0.0.1:1"}})
    await kube.delete(NAMESPACE, "", namespace)

    async def is_empty():
        await namespaces.remove_finalizers(kube, after_seconds=0)
        assert not await kube.list(CONFIG_MAP, namespace)
        assert not await kube.list(HELM_REPOSITORY, namespace)

    await eventually(is_empty)
