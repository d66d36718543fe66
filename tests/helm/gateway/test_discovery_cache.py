"""When Helm's discovery requests reach the API server."""

import pytest

from helmrunner.helm.gateway import discovery_cache
from helmrunner.helm.gateway.discovery_cache import ActionDiscovery, DiscoveryCache
from helmrunner.helm.gateway.messages import Reply, Request

APIS = Request("GET", "/apis")
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Server:
    def __init__(self):
        self.etag, self.statuses = "1", []

    async def send(self, request, headers):
        self.statuses.append(304 if headers.get("If-None-Match") == self.etag else 200)
        return Reply(self.statuses[-1], self.etag.encode(), (("ETag", self.etag),))


@pytest.mark.parametrize(
    ("request_", "invalidates"),
    [
        (Request("POST", CRDS), True),
        (Request("DELETE", "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com"), True),
        (Request("POST", CRDS, {"dryRun": "All"}), False),
        (Request("GET", f"{CRDS}/gizmos.example.com"), False),
        (Request("POST", "/api/v1/namespaces/apps/pods"), False),
    ],
)
async def test_a_write_that_can_change_the_kinds_invalidates(monkeypatch, request_, invalidates):
    monkeypatch.setattr(discovery_cache, "_REVALIDATE_SECONDS", 600)
    server = Server()
    discovery = ActionDiscovery(DiscoveryCache(), server.send, trim=False)
    await discovery.get(APIS)
    server.etag = "2"
    discovery.invalidate_after(request_)
    assert (await discovery.get(APIS)).body == (b"2" if invalidates else b"1")


async def test_each_action_revalidates_by_etag():
    server, cache = Server(), DiscoveryCache()
    for server.etag in "112":
        reply = await ActionDiscovery(cache, server.send, trim=False).get(APIS)
        assert (reply.status, reply.body) == (200, server.etag.encode())
    assert server.statuses == [200, 304, 200]
