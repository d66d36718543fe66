import contextlib
import types

import pytest
from aiohttp import web

from helmrunner.api.resources import CONFIG_MAP, Key
from helmrunner.kube import errors, lease, retry_after, watch
from helmrunner.kube.client import KubeClient
from helmrunner.kube.config import ClusterConfig
from helmrunner.kube.write_fence import Fenced
from tests.support import api_front

DENIAL = 'admission webhook "a.test" denied the request: later'


@pytest.fixture
async def busy(monkeypatch):
    """A server that refuses `times` requests, and a client whose waits are only noted."""
    scene = types.SimpleNamespace(status=429, header="3", times=99, message="busy", path="")
    scene.requests, scene.waits, scene.meanwhile = 0, [], lambda: None

    async def handle(request):
        scene.requests += 1
        if scene.requests > scene.times or scene.path not in request.raw_path:
            return web.json_response({"metadata": {"name": "b", "resourceVersion": "1"}})
        headers = {"Retry-After": scene.header}
        return web.json_response({"message": scene.message}, status=scene.status, headers=headers)

    async def sleep(seconds):
        scene.waits.append(seconds)
        scene.meanwhile()

    for module in (retry_after, watch):
        monkeypatch.setattr(module, "asyncio", types.SimpleNamespace(sleep=sleep))
    async with (
        api_front.serve(handle) as front,
        KubeClient(ClusterConfig(front.url, ca=front.certificate)) as scene.kube,
    ):
        yield scene


@pytest.mark.parametrize(
    ("method", "given", "waits", "requests"),
    [
        ("POST", {"times": 10}, [3] * 10, 11),
        ("GET", {"times": 5, "status": 503}, [3] * 5, 6),
        ("GET", {}, [3] * 10, 11),
        ("GET", {"header": "25"}, [25, 25], 3),
        ("GET", {"header": "86400"}, [], 1),
        ("GET", {"header": "Fri, 31 Dec 1999 23:59:59 GMT", "times": 1}, [], 2),
        ("GET", {"status": 403}, [], 1),
        ("POST", {"status": 504}, [], 1),
        ("POST", {"message": DENIAL, "times": 1}, [], 2),
    ],
)
async def test_a_request_waits_as_told(busy, method, given, waits, requests):
    vars(busy).update(given)
    with contextlib.nullcontext() if "times" in given else pytest.raises(errors.ApiError):
        await busy.kube.request(method, "/")
    assert (busy.waits, busy.requests) == (waits, requests)


async def test_a_log_waits_too(busy):
    busy.times = 2
    async with busy.kube.read("/log") as response:
        assert (response.status, busy.waits) == (200, [3, 3])


async def test_a_watch_waits_too(busy):
    def stop():
        raise InterruptedError

    busy.path, busy.meanwhile = "watch=true", stop
    with pytest.raises(InterruptedError):
        async for _ in watch.follow(busy.kube, CONFIG_MAP):
            pass
    assert busy.waits == [3]


async def test_a_write_that_waited_is_still_fenced(busy):
    busy.meanwhile = busy.kube.fence.close
    with pytest.raises(Fenced):
        await busy.kube.request("POST", "/", body={})
    assert busy.requests == 1


async def test_the_lease_does_not_wait(busy):
    busy.times = 1
    candidate = lease.Candidate(busy.kube, Key("a", "b"), duration=15)
    assert await candidate.claim() == candidate.identity
    assert not busy.waits
