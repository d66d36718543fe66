import pytest

from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from tests.support import http_server
from tests.support.ports import free_port


async def test_an_api_server_that_cannot_be_reached_is_described_in_plain_words():
    async with http_server.serve() as plain:
        for server, cause in [
            (f"https://127.0.0.1:{free_port()}", "Connection refused"),
            (plain.url.replace("http", "https"), "TLS failed: [a-z ]+"),
        ]:
            async with KubeClient(ClusterConfig(server)) as kube:
                with pytest.raises(errors.Unreachable, match=f"^cannot reach {server}: {cause}$"):
                    await kube.request("POST", "/version")
