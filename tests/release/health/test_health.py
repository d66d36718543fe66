from datetime import UTC, datetime

import pytest

from helmrunner.api.helmrelease import HealthCheckExpression
from helmrunner.cel import InvalidExpression
from helmrunner.release.health import HealthChecks, compute, compute_hook

GROUPS = dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1") | {
    "Job": "batch/v1",
    "Gizmo": "example.com/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
}
ONE = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas", "readyReplicas"), 1)
NODES = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
DAEMONS = dict.fromkeys((*NODES, "desiredNumberScheduled", "observedGeneration"), 2)
CRASHING = [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]


def make(kind, status, spec=None, **metadata):
    return {
        "apiVersion": GROUPS.get(kind, "v1"),
        "kind": kind,
        "metadata": {"name": "web", "generation": 2, **metadata},
        "spec": spec or {},
        "status": status,
    }


def having(type_, status="True", **others):
    return {"conditions": [{"type": type_, "status": status, **others}]}


def checks(*entries):
    base = {"apiVersion": "example.com/v2", "kind": "Gizmo", "current": "true"}
    return HealthChecks.compile(HealthCheckExpression.model_validate(base | e) for e in entries)


DEADLINE = having("Progressing", "False", reason="ProgressDeadlineExceeded")
PARTITIONED = {"replicas": 1, "updateStrategy": {"rollingUpdate": {"partition": 1}}}


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (make("Gizmo", None), "Current"),
        (make("Gizmo", "fine"), "Current"),
        (make("Gizmo", {"conditions": ["odd"]}), "Current"),
        (make("Gizmo", None, deletionTimestamp="2026-01-01T00:00:00Z"), "Terminating"),
        (make("Gizmo", having("Ready", "Unknown")), "InProgress"),
        (make("Gizmo", having("Reconciling")), "InProgress"),
        (make("Gizmo", having("Stalled")), "Failed"),
        (make("Gizmo", having("Stalled", "False")), "Current"),
        (make("Gizmo", having("Stalled", observedGeneration=1)), "InProgress"),
        (make("Deployment", ONE | having("Available")), "Current"),
        (make("Deployment", ONE | having("Available"), {"replicas": 2}), "InProgress"),
        (make("Deployment", ONE | having("Available"), {"replicas": 0}), "InProgress"),
        (
            make("Deployment", ONE | having("Available"), {"progressDeadlineSeconds": 9}),
            "InProgress",
        ),
        (make("Deployment", ONE), "InProgress"),
        (make("Deployment", DEADLINE), "Failed"),
        (make("Deployment", DEADLINE | {"observedGeneration": 1}), "InProgress"),
        (make("StatefulSet", ONE | {"currentReplicas": 1}), "Current"),
        (make("StatefulSet", ONE | {"currentReplicas": 1, "updateRevision": "b"}), "InProgress"),
        (make("StatefulSet", ONE | {"updatedReplicas": 0}, PARTITIONED), "Current"),
        (make("StatefulSet", {}, {"updateStrategy": {"type": "OnDelete"}}), "Current"),
        (make("DaemonSet", DAEMONS), "Current"),
        (make("DaemonSet", DAEMONS | {"numberReady": 1}), "InProgress"),
        (make("DaemonSet", {"desiredNumberScheduled": 0}), "InProgress"),
        (make("ReplicaSet", ONE | {"fullyLabeledReplicas": 1}), "Current"),
        (make("ReplicaSet", ONE), "InProgress"),
        (make("Job", {"startTime": "2026-01-01T00:00:00Z"}), "InProgress"),
        (make("Job", having("Complete")), "Current"),
        (make("Job", having("Failed")), "Failed"),
        (make("Pod", {"phase": "Running"} | having("Ready")), "Current"),
        (make("Pod", {"phase": "Running"}), "InProgress"),
        (make("Pod", {"phase": "Running", "containerStatuses": CRASHING}), "Failed"),
        (make("Pod", {"phase": "Failed"}), "Current"),
        (make("PersistentVolumeClaim", {"phase": "Pending"}), "InProgress"),
        (make("PersistentVolumeClaim", {"phase": "Bound"}), "Current"),
        (make("Service", {}, {"type": "LoadBalancer"}), "InProgress"),
        (make("Service", {}, {"type": "LoadBalancer", "clusterIP": "10.0.0.1"}), "Current"),
        (make("CustomResourceDefinition", having("Established")), "Current"),
        (make("CustomResourceDefinition", having("NamesAccepted", "False")), "Failed"),
        (make("CustomResourceDefinition", {}), "InProgress"),
    ],
)
def test_conventions(obj, expected):
    assert compute(obj, HealthChecks()).status == expected


@pytest.mark.parametrize(("second", "expected"), [(14, "InProgress"), (15, "Failed")])
def test_a_pod_gets_some_time_to_be_scheduled(second, expected):
    status = {"phase": "Pending"} | having("PodScheduled", "False", reason="Unschedulable")
    pod = make("Pod", status, creationTimestamp="2026-01-01T00:00:00Z")
    now = datetime(2026, 1, 1, second=second, tzinfo=UTC)
    assert compute(pod, HealthChecks(), now=now).status == expected


@pytest.mark.parametrize(
    ("entries", "status", "expected"),
    [
        ([{}], having("Stalled"), "Current"),
        ([{"current": "false"}], {}, "InProgress"),
        ([{"failed": "true"}], {}, "Failed"),
        ([{"failed": "true", "inProgress": "true"}], {}, "InProgress"),
        ([{"failed": "true"}], {"observedGeneration": 1}, "InProgress"),
        ([{"failed": "status.missing"}], {}, "InProgress"),
        ([{"kind": "", "failed": "true"}], {}, "Failed"),
        ([{"kind": "", "failed": "true"}, {}], {}, "Current"),
        ([{"apiVersion": "other.com/v1", "failed": "true"}], {}, "Current"),
    ],
)
def test_expressions(entries, status, expected):
    assert compute(make("Gizmo", status), checks(*entries)).status == expected


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{}, {"apiVersion": "example.com/v1"}], r"\[1\]: an earlier entry checks Gizmo"),
        ([{"current": ""}], r"\[0\].current: an expression is required"),
        ([{"inProgress": "("}], r"\[0\].inProgress: failed to parse"),
    ],
)
def test_bad_entries_are_named(entries, message):
    with pytest.raises(InvalidExpression, match=message):
        checks(*entries)


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (make("Pod", {"phase": "Running"} | having("Ready")), "InProgress"),
        (make("Pod", {"phase": "Failed"}), "Failed"),
        (make("Pod", {"phase": "Succeeded"}), "Current"),
        (make("Job", having("Failed")), "Failed"),
        (make("Deployment", DEADLINE), "Current"),
    ],
)
def test_hooks(obj, expected):
    assert compute_hook(obj).status == expected
