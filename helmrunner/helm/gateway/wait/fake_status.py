"""Objects with a fake status, from which Helm's waiter reads the health that we computed."""

import orjson

from helmrunner.api.resources import Object
from helmrunner.helm.gateway.messages import Reply, Request
from helmrunner.release.health import Health, Status

_LABEL = "helmrunner.io/stand-in"
_LISTS = {"pods": ("v1", "PodList"), "replicasets": ("apps/v1", "ReplicaSetList")}
# The waiter also checks the Pods that a workload selects, so a fake object selects none.
_NO_PODS = {"replicas": 0, "selector": {"matchLabels": {_LABEL: "true"}}}
_CONDITIONS = {
    Status.CURRENT: ("Ready", "Available", "Complete", "Established"),
    Status.FAILED: ("Stalled", "Failed"),
}


def fake_object(obj: Object, health: Health) -> Object:
    names = ("name", "namespace", "uid", "resourceVersion")
    metadata = {name: obj["metadata"][name] for name in names if name in obj["metadata"]}
    kind = obj["kind"]
    return {
        "apiVersion": obj["apiVersion"],
        "kind": kind,
        "metadata": metadata | {"generation": 1},
        # From a CRD the waiter learns which kind it can now watch.
        "spec": obj.get("spec") if kind == "CustomResourceDefinition" else _NO_PODS,
        "status": {
            "observedGeneration": 1,
            "desiredNumberScheduled": 0,
            "phase": "Succeeded" if kind == "Pod" else "Bound",
            "conditions": [
                {"type": type_, "status": "True", "message": health.message}
                for type_ in _CONDITIONS.get(health.status, ("Reconciling",))
            ],
        },
    }


def empty_pod_list(request: Request) -> Reply | None:
    """The empty list, if the request asks for the Pods or ReplicaSets of a fake object."""
    known = _LISTS.get(request.address.plural) if request.address else None
    if known is None or request.query.get("labelSelector") != f"{_LABEL}=true":
        return None
    api_version, kind = known
    listing = {"apiVersion": api_version, "kind": kind, "metadata": {}, "items": []}
    return Reply(200, orjson.dumps(listing))
