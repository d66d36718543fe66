from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.compare import pods
from helmrunner.release.health import HealthChecks, levels, workloads
from helmrunner.release.health import pods as health_pods

NOW = datetime(2031, 1, 1, tzinfo=UTC)


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def running(seconds=5):
    return {"running": {"startedAt": ago(seconds)}}


def ended(code, ran=1):
    return {"terminated": {"exitCode": code, "startedAt": ago(9 + ran), "finishedAt": ago(9)}}


def waiting(reason):
    return {"waiting": {"reason": reason}}


def pod(state, *, unready=30, phase="Running", policy="Always", name="p", **container):
    ready = {"type": "Ready", "status": str(not unready), "lastTransitionTime": ago(unready)}
    statuses = [{"name": "app", "state": state, **container}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "creationTimestamp": ago(unready)},
        "spec": {"restartPolicy": policy, "containers": [{"name": "app", "image": "app:1"}]},
        "status": {"phase": phase, "conditions": [ready], "containerStatuses": statuses},
    }


def unschedulable(seconds):
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return pod({}, unready=seconds) | {"status": {"phase": "Pending", "conditions": [refused]}}


CRASHING = pod(waiting("CrashLoopBackOff"))
STARTING = pod(waiting("ContainerCreating"), phase="Pending")
FAILED = pod(ended(2), phase="Failed", policy="Never")
LEAVING = CRASHING | {"metadata": {"name": "p", "deletionTimestamp": ago(1)}}


@pytest.mark.parametrize(
    ("given", "fault", "review_in"),
    [
        (pod(running(), unready=0, restartCount=9, lastState=ended(1)), None, None),
        (STARTING, None, 570),
        (pod(running()), None, 570),
        (pod(running(), restartCount=1, lastState=ended(1)), None, 570),
        (pod(running(), restartCount=5, lastState=ended(255, ran=9000)), None, 570),
        (pod(running(900), unready=901, policy="Never"), None, None),
        (unschedulable(3), None, 5),
        (unschedulable(60), "Unschedulable", None),
        (CRASHING, "container app is in CrashLoopBackOff", None),
        (pod(ended(3)), "container app exited with code 3", None),
        (
            pod(running(), restartCount=2, lastState=ended(3)),
            "container app keeps restarting: it exited with code 3",
            None,
        ),
        (pod(waiting("RunContainerError")), "container app cannot start: RunContainerError", None),
        (pod(running(90), unready=2), "it is no longer ready", None),
        (pod(waiting("ContainerCreating"), unready=600), "it has not been ready for 600s", None),
        (FAILED, "container app exited with code 2", None),
    ],
)
def test_a_pod(given, fault, review_in):
    assert health_pods.why_degraded(given, now=NOW) == fault
    assert health_pods.review_at(given, now=NOW) == (review_in and NOW + timedelta(0, review_in))


def workload(kind, spec=None, api_version="apps/v1", **status):
    template = {"spec": {"containers": [{"name": "app"}]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template, **(spec or {})}
    metadata = {"name": "w", "namespace": "n"}
    named = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    return named | {"spec": spec, "status": status}


def controller(**status):
    spec = {"replicas": 1, "selector": {"a": "b"}}
    return workload("ReplicationController", spec, "v1", replicas=1, **status)


JOB = workload("Job", {}, "batch/v1", active=1)
CRON_JOB = workload("CronJob", {}, "batch/v1", active=[{"uid": "1"}])
ROLLOUT = workload("Rollout", {"replicas": 2}, "a.io/v1", readyReplicas=1)
QUOTA = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}


@pytest.mark.parametrize(
    ("given", "owned", "expected", "saying"),
    [
        (controller(), [CRASHING], "Degraded", "Pod p: container app is in CrashLoopBackOff"),
        (controller(), [STARTING, LEAVING], "Progressing", ""),
        (controller(conditions=[QUOTA]), [], "Degraded", "cannot create Pods: exceeded quota"),
        (workload("Deployment", {"paused": True, "replicas": 1}), [STARTING], "Suspended", ""),
        (JOB, [FAILED], "Degraded", "exited with code 2"),
        (JOB, [STARTING, FAILED], "Progressing", ""),
        (CRON_JOB, [STARTING], "Healthy", ""),
        (CRON_JOB, [CRASHING], "Degraded", "CrashLoopBackOff"),
        (ROLLOUT, [CRASHING], "Degraded", "CrashLoopBackOff"),
    ],
)
def test_a_workload(given, owned, expected, saying):
    own = levels.health_of(given, HealthChecks(), now=NOW)
    assert workloads.depends_on_pods(given, own)
    assert pods.current_selector(given)
    status, message = workloads.health_of(given, own, owned, now=NOW)
    assert status == expected
    assert saying in message


@pytest.mark.parametrize(
    "given",
    [
        controller(readyReplicas=1),
        workload("CronJob", {}, "batch/v1"),
        workload("Job", {}, "batch/v1", conditions=[{"type": "Complete", "status": "True"}]),
        workload("Rollout", {"replicas": "two"}, "a.io/v1"),
    ],
)
def test_no_pod_of_a_settled_workload_is_read(given):
    assert not workloads.depends_on_pods(given, levels.health_of(given, HealthChecks()))


@pytest.mark.parametrize("selector", [{"matchLabels": ["a"]}, {"matchLabels": {"a b": "("}}])
def test_a_custom_selector_of_another_shape_selects_nothing(selector):
    assert pods.current_selector(workload("Rollout", {"selector": selector}, "a.io/v1")) == ""
