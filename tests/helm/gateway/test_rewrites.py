import json

import pytest

from helmrunner.helm.gateway import rewrites
from helmrunner.helm.gateway.messages import Request
from helmrunner.kube.client import PATCH_TYPES

SECRETS = "/api/v1/namespaces/apps/secrets"
RECORD = f"{SECRETS}/sh.helm.release.v1.web.v1"
ORIGIN = {"origin": "web"}


def request(method, path=SECRETS, body=b"", patch=None, **query):
    content_type = PATCH_TYPES.get(patch, "application/json")
    return Request(method, path, query, content_type=content_type, body=body)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (request("GET", RECORD), True),
        (request("PUT", RECORD), True),
        (request("DELETE", RECORD), True),
        (request("GET", labelSelector="name=web,owner=helm"), True),
        (request("POST", body=b"k8s\0helm.sh/release.v1"), True),
        (request("POST", body=b"helm.sh/release.v1", fieldManager="helm"), False),
        (request("POST", body=b"Opaque"), False),
        (request("GET"), False),
        (request("GET", labelSelector="owner=helmet"), False),
        (request("GET", f"{SECRETS}/password"), False),
        (request("GET", RECORD.replace("apps", "other")), False),
        (request("GET", RECORD.replace("secrets", "configmaps")), False),
        (request("GET", "/version"), False),
    ],
)
def test_storage_is_recognized(given, expected):
    assert rewrites.is_storage(given, "apps") is expected


def test_a_redirect_changes_only_the_namespace():
    moved = rewrites.redirect(request("PUT", RECORD, b"apps"), "helm")
    assert moved == request("PUT", RECORD.replace("apps", "helm"), b"apps")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
def test_writes_get_the_manager_of_flux(method):
    renamed = rewrites.rename_manager(request(method, fieldManager="helm", force="true"))
    assert renamed.query == {"fieldManager": "helm-controller", "force": "true"}


@pytest.mark.parametrize(
    ("method", "patch", "body", "labels"),
    [
        ("POST", None, b'{"metadata": {"labels": {"a": "1", "origin": "x"}}}', {"a": "1"}),
        ("PUT", None, b'{"metadata": {"labels": null}}', {}),
        ("PATCH", "apply", b'{"metadata": {}}', {}),
        ("PATCH", "merge", b"{}", {}),
        ("PATCH", "strategic", b'{"metadata": {"labels": {"a": null}}}', {"a": None}),
    ],
)
def test_bodies_are_stamped(method, patch, body, labels):
    stamped = rewrites.add_labels(request(method, body=body, patch=patch), ORIGIN)
    assert json.loads(stamped.body) == {"metadata": {"labels": labels | ORIGIN}}


@pytest.mark.parametrize(
    "given",
    [
        request("DELETE", body=b"{}"),
        request("PATCH", body=b"[]", patch="json"),
        request("PATCH", body=b'{"metadata": {"labels": null}}', patch="merge"),
        request("POST", body=b"k8s\0"),
        request("POST", body=b'{"metadata": {"labels": ["a"]}}'),
    ],
)
def test_other_bodies_pass_unstamped(given):
    assert rewrites.add_labels(given, ORIGIN) == given


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (request("GET", limit="500"), True),
        (request("GET", watch="true"), True),
        (request("GET", watch="true", sendInitialEvents="true"), True),
        (request("GET"), False),
        (request("GET", limit="500", labelSelector="a=b"), False),
        (request("GET", RECORD, watch="true"), False),
        (request("DELETE", limit="500"), False),
    ],
)
def test_waiter_calls_are_recognized(given, expected):
    assert rewrites.is_waiter_call(given) is expected


def test_the_waiter_lists_our_objects_no_older_than_our_writes():
    listing = rewrites.select_by_labels(
        request("GET", limit="500", resourceVersion="0"), {"a": "1", "b": "2"}
    )
    assert rewrites.not_older_than(listing, "") == listing
    assert rewrites.not_older_than(listing, "7").query == {
        "labelSelector": "a=1,b=2",
        "resourceVersion": "7",
        "resourceVersionMatch": "NotOlderThan",
    }


OURS = {"manager": "helm-controller", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}}
HELMS = {"manager": "helm", "operation": "Update", "fieldsV1": {"f:data": {"f:b": {}}}}
FOREIGN = [HELMS | {"manager": "kubectl"}, HELMS | {"subresource": "status"}]


@pytest.mark.parametrize("entries", [None, FOREIGN, [OURS, *FOREIGN]])
def test_whole_ownership_needs_no_patch(entries):
    assert rewrites.ownership_patch({"metadata": {"managedFields": entries}}) is None


@pytest.mark.parametrize("manager", ["helm", "helm-controller"])
def test_split_ownership_is_merged_under_a_guard(manager):
    entries = [HELMS | {"manager": manager}, *FOREIGN, OURS]
    patch = rewrites.ownership_patch(
        {"metadata": {"managedFields": entries, "resourceVersion": "7"}}
    )
    merged = OURS | {"fieldsV1": {"f:data": {"f:a": {}, "f:b": {}}}}
    assert {step["path"]: step["value"] for step in patch} == {
        "/metadata/managedFields": [merged, *FOREIGN],
        "/metadata/resourceVersion": "7",
    }
