"""Interceptors wrap the requests of one view of a client, and share its connections."""

import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.errors import KubeError


@pytest.fixture
def received():
    return []


@pytest.fixture
async def client(received):
    async def handle(request):
        received.append((request.method, request.headers.get("Impersonate-User")))
        return web.json_response({})

    async with (
        RawTestServer(handle) as server,
        KubeClient(ClusterConfig(f"http://127.0.0.1:{server.port}")) as kube,
    ):
        yield kube


def refuse_writes(method, target, exchange):
    if method != "GET":
        raise KubeError(f"no {method} of {target}")
    return exchange


async def test_a_refused_request_is_not_sent_by_any_further_view(client, received):
    reader = client.intercepted(refuse_writes)
    for view in (reader, reader.impersonating("a"), reader.intercepted(lambda *given: given[2])):
        with pytest.raises(KubeError, match="no POST of /x"):
            await view.request("POST", "/x")
    await client.request("POST", "/x")
    assert received == [("POST", None)]


async def test_a_view_keeps_the_identity_and_the_earliest_interceptor_is_innermost(
    client, received
):
    seen = []

    def recording(name):
        @contextlib.asynccontextmanager
        async def interceptor(method, target, exchange):
            async with exchange as response:
                seen.append((name, response.status))
                yield response

        return interceptor

    view = client.impersonating("a").intercepted(recording(1)).intercepted(recording(2))
    assert await view.request("GET", "/x") == {}
    assert (received, seen) == ([("GET", "a")], [(1, 200), (2, 200)])
