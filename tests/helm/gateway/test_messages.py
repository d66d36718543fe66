import json

import pytest

from helmrunner.helm.gateway.messages import Address, Reply, Request


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("/api/v1/pods", ("", "v1", "", "pods")),
        ("/api/v1/namespaces/a", ("", "v1", "", "namespaces", "a")),
        ("/api/v1/namespaces/a/finalize", ("", "v1", "", "namespaces", "a", "finalize")),
        ("/api/v1/namespaces/status/secrets", ("", "v1", "status", "secrets")),
        ("/api/v1/namespaces/a/pods/p/log", ("", "v1", "a", "pods", "p", "log")),
        ("/apis/apps/v1/namespaces/a/deployments/d", ("apps", "v1", "a", "deployments", "d")),
        ("/apis/g/v1/roles/a%3Ab", ("g", "v1", "", "roles", "a%3Ab")),
    ],
)
def test_addresses_round_trip(path, parts):
    assert Address.parse(path) == Address(*parts)
    assert Address(*parts).path == path


@pytest.mark.parametrize(
    "path", ["/", "/version", "/api/v1", "/apis/apps/v1", "/openapi/v3/api/v1"]
)
def test_discovery_has_no_address(path):
    assert Address.parse(path) is None


@pytest.mark.parametrize(
    ("method", "query", "write", "watch"),
    [
        ("GET", {"watch": "true"}, False, True),
        ("GET", {"watch": "false"}, False, False),
        ("DELETE", {}, True, False),
        ("PATCH", {"dryRun": "All"}, False, False),
    ],
)
def test_kinds_of_request(method, query, write, watch):
    request = Request(method, "/api/v1/pods", query)
    assert (request.is_write, request.is_watch) == (write, watch)


def test_the_query_is_encoded():
    request = Request("GET", "/p", {"limit": "1"}).with_query(labelSelector="a=b&c")
    assert request.target == "/p?limit=1&labelSelector=a%3Db%26c"


def test_a_failure_is_a_status_object():
    reply = Reply.failure(403, "Forbidden", "why")
    assert (reply.status, reply.ok, reply.header("Content-Type")) == (
        403,
        False,
        "application/json",
    )
    expected = {"kind": "Status", "code": 403, "reason": "Forbidden", "message": "why"}
    assert expected.items() <= json.loads(reply.body).items()
