import json

import pytest

from helmrunner.helm.gateway.messages import Address, Reply, Request
from helmrunner.helm.gateway.seen_objects import SeenObjects

PODS = Address("", "v1", "apps", "pods")
OURS = {"labels": {"origin": "web"}}


def seen_after(*exchanges):
    """Each exchange is a method, a name, and either the reply's metadata or its status code."""
    seen = SeenObjects(OURS["labels"])
    for method, name, answer, *query in exchanges:
        path = PODS.path if method == "POST" else f"{PODS.path}/{name}"
        if isinstance(answer, int):
            reply = Reply(answer, b'{"kind": "Status", "metadata": {}}')
        else:
            obj = {"kind": "Pod", "metadata": {"name": name, **answer}}
            reply = Reply(200, json.dumps(obj).encode())
        seen.note(Request(method, path, dict(query)), reply)
    return seen


@pytest.mark.parametrize(
    ("exchanges", "expected"),
    [
        ([], False),
        ([("POST", "a", OURS)], True),
        ([("GET", "a", {})], False),
        ([("GET", "a", {"labels": {"origin": "other"}})], False),
        ([("GET", "a", {}), ("PATCH", "a", OURS)], True),
        ([("GET", "a", {}), ("PATCH", "a", 500)], False),
        ([("GET", "a", {}), ("PATCH", "a", OURS, ("dryRun", "All"))], False),
        ([("POST", "a", OURS), ("GET", "b", {})], False),
        ([("POST", "a", OURS), ("GET", "b", 403)], False),
        ([("POST", "a", OURS), ("GET", "b", 404)], True),
        ([("POST", "a", OURS), ("GET", "a/status", {})], True),
        ([("GET", "a", {}), ("DELETE", "a", 200)], True),
        ([("DELETE", "a", {"finalizers": ["slow"]})], False),
    ],
)
def test_narrowing_must_hide_nothing(exchanges, expected):
    seen = seen_after(*exchanges)
    assert seen.labels_find_all(PODS.collection) is expected
    assert not seen.labels_find_all(PODS.collection._replace(namespace="other"))


def test_versions_compare_as_numbers():
    seen = seen_after(*(("GET", f"p{v}", {"resourceVersion": v}) for v in ("9", "10", "2")))
    assert seen.newest_version(PODS.collection) == "10"
    assert seen.identifiers() == {"apps", "Pod", "p9", "p10", "p2"}


@pytest.mark.parametrize(("manager", "split"), [("helm", True), ("helm-controller", False)])
def test_split_ownership_is_found_under_an_encoded_name(manager, split):
    entries = [{"manager": manager, "operation": "Apply"}]
    seen = seen_after(("GET", "a%3Ab", {"managedFields": entries, "resourceVersion": "1"}))
    assert seen.has_split_ownership(Address.parse(f"{PODS.path}/a%3Ab")) is split
