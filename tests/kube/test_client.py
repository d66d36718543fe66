import dataclasses
import socket

import pytest

from helmrunner.api.resources import CONFIG_MAP, SERVICE_ACCOUNT
from helmrunner.kube import client, errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.credentials import TokenFile


def config_map(namespace, name="a", **data):
    metadata = {"namespace": namespace, "name": name, "labels": {"mine": "yes"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


async def test_the_life_of_an_object(kube, namespace):
    created = await kube.create(CONFIG_MAP, config_map(namespace, x="1"), manager="other")
    applied = await kube.apply(CONFIG_MAP, config_map(namespace, x="2"))
    assert "helm-controller" in {e["manager"] for e in applied["metadata"]["managedFields"]}
    await kube.apply(CONFIG_MAP, config_map(namespace, x="dry"), dry_run=True)
    await kube.patch(CONFIG_MAP, namespace, "a", {"data": {"y": "3"}})
    assert (await kube.get(CONFIG_MAP, namespace, "a"))["data"] == {"x": "2", "y": "3"}
    assert "data" not in await kube.get(CONFIG_MAP, namespace, "a", metadata_only=True)
    with pytest.raises(errors.Conflict):
        await kube.replace(CONFIG_MAP, created)
    with pytest.raises(errors.Conflict):
        await kube.delete(CONFIG_MAP, namespace, "a", uid="another")
    assert [await kube.delete(CONFIG_MAP, namespace, "a") for _ in range(2)] == [True, False]
    assert await kube.find(CONFIG_MAP, namespace, "a") is None


async def test_lists_are_paged_and_typed(kube, namespace, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    for name in "abc":
        await kube.create(CONFIG_MAP, config_map(namespace, name))
    pages = [page async for page in kube.pages(CONFIG_MAP, namespace, labels="mine in (yes)")]
    assert [[o["metadata"]["name"] for o in page.items] for page in pages] == [["a", "b"], ["c"]]
    [found] = await kube.list(CONFIG_MAP, namespace, fields="metadata.name=b", metadata_only=True)
    assert (found["apiVersion"], found["kind"]) == ("v1", "ConfigMap")


async def test_impersonation_leaves_the_original_alone(kube, namespace):
    with pytest.raises(errors.Forbidden, match="nobody"):
        await kube.impersonating("nobody").find(CONFIG_MAP, namespace, "a")
    assert await kube.find(CONFIG_MAP, namespace, "a") is None


async def test_a_refused_token_is_read_again(kube, namespace, tmp_path):
    asked = {"metadata": {"namespace": namespace, "name": "default"}, "spec": {}}
    issued = await kube.create(SERVICE_ACCOUNT, asked, subresource="token")
    path = tmp_path / "token"
    path.write_text("expired")
    config = dataclasses.replace(kube.config, credentials=TokenFile(path), client_certificate=None)
    assert await config.credentials.header() == "Bearer expired"
    path.write_text(issued["status"]["token"])
    async with KubeClient(config) as account:
        review = await account.request(
            "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}
        )
    assert review["status"]["userInfo"]["username"] == f"system:serviceaccount:{namespace}:default"


async def test_an_unreachable_server_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{reserved.getsockname()[1]}"
        async with KubeClient(ClusterConfig(server)) as kube:
            with pytest.raises(errors.Unreachable, match=server):
                await kube.create(CONFIG_MAP, config_map("default"))
