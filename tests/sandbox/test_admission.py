"""Every webhook here names the test's own server, so a broken guard reaches nothing else."""

import asyncio
import contextlib
import json

import pytest
from aiohttp import web

from helmrunner.api import resources
from helmrunner.kube import errors
from helmrunner.sandbox import egress, programs
from helmrunner.sandbox.folder import Folder
from tests.support import webhooks
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_node

QUOTA = resources.Resource("", "v1", "resourcequotas", "ResourceQuota")
CREATIONS = [{"resources": ["configmaps"], "operations": ["CREATE"]}]


def config_map(namespace, name):
    return {"metadata": {"namespace": namespace, "name": name}, "data": {"colour": "red"}}


@pytest.mark.parametrize(
    ("target", "address"),
    [
        ("127.0.0.1:8443", ("127.0.0.1", 8443)),
        ("127.3.2.1:1", ("127.3.2.1", 1)),
        ("[::1]:443", ("::1", 443)),
        ("localhost:443", None),
        ("127.0.0.1.example.test:443", None),
        ("127.1:443", None),
        ("0177.0.0.1:443", None),
        ("0.0.0.0:443", None),
        ("192.0.2.1:443", None),
        ("[::]:443", None),
        ("[::1%eth0]:443", None),
        ("[::ffff:192.0.2.1]:443", None),
        ("127.0.0.1", None),
        ("127.0.0.1:65536", None),
    ],
)
def test_only_a_literal_loopback_address_passes(target, address):
    assert egress.loopback_address(target) == address


async def test_webhooks_on_loopback_decide_in_their_namespace(kube, namespace, webhook):
    blue = webhooks.Patch([{"op": "replace", "path": "/data/colour", "value": "blue"}])
    await webhook(lambda request: blue if request["name"] == "a" else None, mutating=True)
    await webhook(lambda request: "not b" if request["name"] == "b" else None)
    created = await kube.create(resources.CONFIG_MAP, config_map(namespace, "a"))
    assert created["data"] == {"colour": "blue"}
    with pytest.raises(errors.ApiError, match="denied the request: not b"):
        await kube.create(resources.CONFIG_MAP, config_map(namespace, "b"))
    elsewhere = {"apiVersion": "v1", "kind": "ConfigMap", **config_map("default", "b")}
    await kube.apply(resources.CONFIG_MAP, elsewhere, dry_run=True)


async def test_a_host_name_is_not_called(kube, namespace):
    async with webhooks.serve(lambda request: None) as hook:
        client = {**hook.client_config, "url": f"https://localhost:{hook.port}/"}

        async def refused():
            assert egress.REFUSAL in await webhooks.probe(kube, namespace, hook.port)

        async with webhooks.configured(kube, namespace, client, rules=CREATIONS):
            await eventually(refused)


@pytest.mark.parametrize(("route", "status"), [("controlplane", b"200"), ("cluster", b"403")])
async def test_the_route_to_services_refuses_even_loopback(cluster, monkeypatch, route, status):
    (selection,) = [s for s in egress.configuration()["egressSelections"] if s["name"] == route]
    monkeypatch.chdir(cluster.folder.data)
    async with webhooks.serve(lambda request: None) as hook:
        socket = selection["connection"]["transport"]["uds"]["udsName"]
        reader, writer = await asyncio.open_unix_connection(socket)
        with contextlib.closing(writer):
            writer.write(f"CONNECT 127.0.0.1:{hook.port} HTTP/1.1\r\n\r\n".encode())
            assert (await reader.readline()).split()[1] == status


async def test_a_redirect_is_held_to_the_same_rule(kube, namespace, webhook):
    hook = await webhook(
        lambda request: web.Response(
            status=307, headers={"Location": f"https://localhost:{hook.port}/"}
        )
    )
    with pytest.raises(errors.ApiError, match=egress.REFUSAL):
        await kube.create(resources.CONFIG_MAP, config_map(namespace, "a"))


async def test_quotas_are_counted(kube, namespace):
    metadata = {"namespace": namespace, "name": "none"}
    await kube.create(QUOTA, {"metadata": metadata, "spec": {"hard": {"configmaps": "0"}}})

    async def refused():
        assert "exceeded quota" in await webhooks.probe(kube, namespace, 0)

    await eventually(refused)


def test_a_folder_from_before_the_option_opens_with_it_off(tmp_path):
    record = {"format": 1, "tools": "", "ports": programs.free_ports(), "charts": None}
    (tmp_path / "sandbox.json").write_text(json.dumps({**record, "processes": {}}))
    folder = Folder(tmp_path)
    server = " ".join(programs.launch(programs.API_SERVER, folder, folder.read()).command)
    assert "MutatingAdmissionWebhook,ValidatingAdmissionWebhook" in server
    assert "egress" not in server
    manager = programs.launch(programs.CONTROLLER_MANAGER, folder, folder.read()).command
    assert "resourcequota" not in " ".join(manager)
