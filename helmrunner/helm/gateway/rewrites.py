"""Pure functions that classify Helm's requests and change them."""

from collections.abc import Mapping
from dataclasses import replace

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Request, object_in
from helmrunner.kube.client import FIELD_MANAGER, JSON, PATCH_TYPES
from helmrunner.release.objects import managed_fields, secret_data
from helmrunner.release.record import SECRET_PREFIX, SECRET_TYPE

_CHANGES = ("POST", "PUT", "PATCH")


def is_storage(request: Request, namespace: str) -> bool:
    """Whether Helm's storage driver sent this. Writes of a chart's objects name a manager."""
    address = request.address
    if address is None or address.collection != ("", "secrets", namespace):
        return False
    if "fieldManager" in request.query:
        return False
    if address.name:
        return address.name.startswith(SECRET_PREFIX)
    if request.method == "POST":
        return SECRET_TYPE.encode() in request.body
    return "owner=helm" in request.query.get("labelSelector", "").split(",")


def redirect(request: Request, namespace: str) -> Request:
    """Sends a storage request to another namespace. Its body names none, so it can stay."""
    address = request.address
    return replace(request, path=replace(address, namespace=namespace).path) if address else request


def rename_manager(request: Request) -> Request:
    return request.with_query(fieldManager=FIELD_MANAGER) if request.method in _CHANGES else request


def relax_validation(request: Request) -> Request:
    is_strict = request.query.get("fieldValidation") == "Strict"
    return request.with_query(fieldValidation="Warn") if is_strict else request


def ask_for_json(request: Request) -> Request:
    """Asks for a reply that the gateway can read too. Go's clients decode either format."""
    return replace(request, accept=JSON) if "protobuf" in request.accept else request


def add_labels(request: Request, labels: Mapping[str, str]) -> Request:
    if not labels or request.method not in _CHANGES or request.content_type == PATCH_TYPES["json"]:
        return request
    try:
        obj = orjson.loads(request.body)
        metadata = obj.setdefault("metadata", {})
        if metadata.get("labels", {}) is None and _is_merge(request):
            return request  # The patch removes every label; ours return after the action.
        metadata["labels"] = {**(metadata.get("labels") or {}), **labels}
    except (orjson.JSONDecodeError, AttributeError, TypeError):
        return request  # The server will say what is wrong with it.
    return replace(request, body=orjson.dumps(obj))


def fold_string_data(request: Request) -> Request:
    """Applies `stringData` as `data`, so that the apply owns those keys and can remove them."""
    if "stringData" not in (secret := applied_secret(request)):
        return request
    return replace(request, body=orjson.dumps(secret_data.folded(secret)))


def applied_secret(request: Request) -> Object:
    return object_in(request.body) if request.is_for_secrets and is_apply(request) else {}


def dropping_string_data(request: Request) -> Object | None:
    """A client-side patch, if it tries to remove keys of a Secret's `stringData`."""
    patch = object_in(request.body) if request.is_for_secrets and _is_merge(request) else {}
    texts = patch.get("stringData", {})
    return patch if texts is None or (isinstance(texts, dict) and None in texts.values()) else None


def json_patch(path: str, operations: list[Object]) -> Request:
    body = orjson.dumps(operations)
    return rename_manager(Request("PATCH", path, content_type=PATCH_TYPES["json"], body=body))


def unchanged_since(live: Object) -> Object:
    """The operation of a JSON patch that makes the server answer 409 if `live` is stale."""
    version = live["metadata"]["resourceVersion"]
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": version}


def is_apply(request: Request) -> bool:
    return request.is_write and request.content_type == PATCH_TYPES["apply"]


def is_waiter_call(request: Request) -> bool:
    """Whether Helm's waiter sent this list or watch. A template's `lookup` sends no query."""
    address, query = request.address, request.query
    lists = request.method == "GET" and address is not None and not address.name
    selects = query.get("labelSelector") or query.get("fieldSelector")
    return lists and (request.is_watch or "limit" in query) and not selects


def is_legacy_hook_call(request: Request) -> bool:
    """Whether this is the legacy waiter's list or watch of a hook, which selects by name."""
    return request.query.get("fieldSelector", "").startswith("metadata.name=")


def is_legacy_poll(request: Request) -> bool:
    """Whether this is the legacy waiter's read of an object. No other one asks for protobuf."""
    return request.method == "GET" and "protobuf" in request.accept


def select_by_labels(request: Request, labels: Mapping[str, str]) -> Request:
    return request.with_query(labelSelector=",".join(f"{k}={v}" for k, v in labels.items()))


def not_older_than(request: Request, resource_version: str) -> Request:
    """Makes a list at least this new. At version 0, a lagging cache may return old objects."""
    if request.is_watch or request.query.get("resourceVersion") != "0" or not resource_version:
        return request
    query = {name: value for name, value in request.query.items() if name != "limit"}
    query |= {"resourceVersion": resource_version, "resourceVersionMatch": "NotOlderThan"}
    return replace(request, query=query)


def from_cache(request: Request, resource_version: str) -> Request:
    """Lists from the server's cache. Older servers would read the whole namespace from etcd."""
    if resource_version == "0":
        return request.with_query(resourceVersion="0")
    return request.with_query(resourceVersion=resource_version, resourceVersionMatch="NotOlderThan")


def is_pod_list(request: Request) -> bool:
    """Whether the waiter is listing a workload's ReplicaSets or Pods, to see if one has failed."""
    listed = request.address and (request.address.group, request.address.plural)
    by_labels = set(request.query) == {"labelSelector"}
    return by_labels and listed in (("apps", "replicasets"), ("", "pods"))


def ownership_patch(live: Object) -> list[Object] | None:
    """A JSON patch that gathers all that Helm and we ever set under our one Apply entry.

    Without it, a field that the chart drops stays behind, owned by the other entry.
    """
    entries = managed_fields.entries(live)
    ours = [entry for entry in entries if managed_fields.is_ours(entry)]
    if all(
        (entry["manager"], entry.get("operation")) == (FIELD_MANAGER, "Apply")
        and not (secret_data.is_secret(live) and "f:stringData" in entry.get("fieldsV1", ()))
        for entry in ours
    ):
        return None
    fields = managed_fields.ours(live)
    newest = max(ours, key=lambda entry: entry.get("time") or "")
    merged = {**newest, "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
    others = [entry for entry in entries if entry not in ours]
    change = {"op": "replace", "path": "/metadata/managedFields", "value": [merged, *others]}
    return [change, unchanged_since(live)]


def _is_merge(request: Request) -> bool:
    return request.content_type in (PATCH_TYPES["merge"], PATCH_TYPES["strategic"])
