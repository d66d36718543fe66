"""Every way to the API server follows the kubeconfig: requests, watches, Helm, logs, the server."""

import asyncio
import json

import pytest
import yaml
import yarl

from tests.support import loopback, tunnels
from tests.support.kubeconfigs import V1
from tests.support.programs import helmrunner
from tests.support.server import Server

POD = """
apiVersion: v1
kind: Pod
metadata: {name: web, annotations: {sandbox.helmrunner.io/log: hello}}
spec: {containers: [{name: web, image: web}]}
"""


@pytest.fixture
async def kubeconfig(cluster, tmp_path):
    """Only its proxy leads to the server, and only its groups give it any rights."""
    document = yaml.safe_load(cluster.kubeconfig.read_text())
    server, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
    answer = {"apiVersion": V1, "kind": "ExecCredential", "status": {"token": user.pop("token")}}
    script = f'echo >> {tmp_path}/runs; echo "$0"'
    user["exec"] = {"apiVersion": V1, "command": "sh", "args": ["-c", script, json.dumps(answer)]}
    user |= {"as": "proxied", "as-groups": ["system:masters"]}
    async with tunnels.serve("socks5", login=True) as tunnel:
        tunnel.port = yarl.URL(server["server"]).port
        server["server"] = f"https://{loopback.CLOSED}"
        server["proxy-url"] = f"socks5://{tunnels.LOGIN}{tunnel.address}"
        (tmp_path / "config").write_text(json.dumps(document))
        yield tmp_path / "config"


@pytest.mark.simulated_node
async def test_a_release_through_a_proxy_and_a_plugin(
    kubeconfig, own_releases, start_controller, users, namespace, tmp_path
):
    flag = f"--kubeconfig={kubeconfig}"
    server = Server(directory=tmp_path, kubeconfig=kubeconfig)
    try:
        controller = await asyncio.to_thread(start_controller, flag)
        await own_releases.publish({"pod.yaml": POD})
        await own_releases.install()
        assert "hello" in await asyncio.to_thread(helmrunner, "logs", "web", "-n", namespace, flag)

        await asyncio.to_thread(server.wait_until_ready)
        web = f"/releases/{namespace}/web"
        assert (await server.api(await users.token("viewer")).get(web))["summary"]["name"] == "web"
        (await server.api(await users.token()).call("GET", web)).expect(403)
        await asyncio.to_thread(controller.stop)
    finally:
        await asyncio.to_thread(server.stop)
    assert (tmp_path / "runs").read_text() == "\n" * 3  # Once for each process.
