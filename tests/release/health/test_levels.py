import pytest

from helmrunner.api.helmrelease import HealthCheckExpression, HelmRelease
from helmrunner.api.status import Snapshot
from helmrunner.release import transitions
from helmrunner.release.health import HealthChecks, conditions, levels
from helmrunner.release.health.conditions import ConditionValue, carried_over, with_sync_and_health
from helmrunner.release.objects.manifest import ObjectId


def obj(api_version, kind, spec=None, **status):
    named = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}
    return named | {"spec": spec or {}, "status": status}


def said(type_, status, reason=""):
    return [{"type": type_, "status": status, "reason": reason}]


PULLING = [{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]
NO_METRIC = said("ScalingActive", "False", "FailedGetResourceMetric")


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (obj("v1", "ConfigMap"), "Healthy"),
        (obj("apps/v1", "Deployment"), "Progressing"),
        (obj("apps/v1", "Deployment", {"paused": True}), "Suspended"),
        (obj("batch/v1", "CronJob", {"suspend": True}), "Suspended"),
        (obj("batch/v1", "Job", {"suspend": True}, conditions=said("Failed", "True")), "Degraded"),
        (obj("v1", "Pod", phase="Failed"), "Degraded"),
        (obj("v1", "Pod", phase="Pending", initContainerStatuses=PULLING), "Degraded"),
        (obj("v1", "PersistentVolumeClaim", phase="Lost"), "Degraded"),
        (obj("v1", "Service", {"type": "LoadBalancer", "clusterIP": "a"}), "Progressing"),
        (obj("autoscaling/v2", "HorizontalPodAutoscaler", conditions=NO_METRIC), "Degraded"),
        (obj("apiregistration.k8s.io/v1", "APIService"), "Progressing"),
        (obj("a.io/v1", "Gizmo", conditions=said("Ready", "False")), "Progressing"),
        (obj("a.io/v1", "Gizmo", conditions=said("Stalled", "True")), "Degraded"),
        (obj("b.io/v1", "Gizmo", {"suspend": True}, state="up"), "Healthy"),
        (obj("b.io/v1", "Gizmo", state="down"), "Degraded"),
    ],
)
def test_health(live, expected):
    check = {"apiVersion": "b.io/v1", "kind": "Gizmo", "current": "status.state == 'up'"}
    check["failed"] = "status.state == 'down'"
    checks = HealthChecks.compile([HealthCheckExpression.parse(check)])
    assert levels.health_of(live, checks)[0] == expected


def test_kind_patterns():
    job = ObjectId("batch", "v1", "Job", "a", "b")
    patterns = levels.kind_patterns(["job, Job.batch,*.batch", "Job.,Job.other,CronJob"])
    assert [levels.is_excluded(job, [each]) for each in patterns] == [True] * 3 + [False] * 3
    with pytest.raises(ValueError, match="'batch/Job' is not a kind"):
        levels.kind_patterns(["batch/Job"])


GOOD = ConditionValue("True", "Fine", "fine")


def snapshot(version, status="deployed"):
    names = {"name": "web", "namespace": "a", "chart_name": "demo", "chart_version": "1.0.0"}
    times = dict.fromkeys(["first_deployed", "last_deployed"], "2026-01-01T00:00:00Z")
    digests = {"digest": "sha256:0", "config_digest": "sha256:1"}
    return Snapshot(version=version, status=status, **names, **times, **digests)


def settled(**spec):
    metadata = {"name": "web", "namespace": "a", "generation": 1}
    release = HelmRelease.parse({"metadata": metadata, "spec": {"interval": "1m", **spec}})
    return transitions.changed(
        transitions.marked(release, "Ready", "True", "InstallSucceeded", ""),
        history=[snapshot(1)],
        last_attempted_generation=1,
        last_attempted_revision="1.0.0",
        last_attempted_config_digest="sha256:1",
    )


def reasons(release):
    found = transitions.conditions_of(release)
    return tuple((c := found.get(type_)) and c.reason for type_ in conditions.TYPES)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ("Fine", "Fine")),
        ({"history": [snapshot(2), snapshot(1)]}, ("Progressing", "Progressing")),
        ({"history": [snapshot(2, "failed")]}, ("ReleaseFailed", "Progressing")),
        ({"last_attempted_revision": "2.0.0"}, ("NotReleased", "Fine")),
        ({"last_attempted_config_digest": "sha256:2"}, ("NotReleased", "Fine")),
        ({"last_attempted_config_digest": "sha512:2"}, ("Fine", "Fine")),
        ({"history": []}, (None, None)),
    ],
)
def test_a_reconcile_keeps_the_conditions_unless_it_outdates_them(change, expected):
    working, stored = (
        transitions.changed(settled(), **change),
        with_sync_and_health(settled(), GOOD, GOOD),
    )
    saved = carried_over(working, stored)
    assert reasons(saved) == expected
    assert carried_over(working, saved).status == saved.status
    assert (saved.status.conditions == stored.status.conditions) == (expected == ("Fine", "Fine"))


def test_an_action_and_a_new_generation_outdate_them():
    stored = with_sync_and_health(settled(), GOOD, GOOD)
    acting = transitions.running(stored, "upgrade", 60)
    assert reasons(carried_over(acting, stored)) == ("Progressing", "Progressing")

    edited = stored.replace(metadata=stored.metadata.replace(generation=2))
    kept = transitions.conditions_of(carried_over(edited, stored))
    assert kept.get("Synced").observed_generation == 1
    assert reasons(with_sync_and_health(edited, GOOD, GOOD)) == ("WantedStateUnknown", "Fine")


def test_preserved_values_have_another_digest():
    release = settled(upgrade={"preserveValues": True})
    release = transitions.changed(release, last_attempted_config_digest="sha256:2")
    assert reasons(with_sync_and_health(release, GOOD, GOOD)) == ("Fine", "Fine")


def test_only_a_reconcile_sets_and_removes_a_blocking_reason():
    held = transitions.marked(settled(), "Synced", "False", "Held", "held")
    stored = carried_over(held, with_sync_and_health(settled(), GOOD, GOOD))
    assert reasons(stored) == reasons(with_sync_and_health(stored, GOOD, GOOD)) == ("Held", "Fine")
    assert reasons(carried_over(settled(), stored)) == (None, "Fine")
