from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.operations.effects import deletion, pods, suspension
from helmrunner.operations.effects import requests as effects
from helmrunner.operations.effects.steps import Dependencies
from helmrunner.operations.write import requests as write
from helmrunner.release import annotations, requests, transitions

CLOSED = {annotations.WINDOW: f"{datetime.now(UTC) + timedelta(days=3):%a} 01:00-02:00 UTC"}
HELD = {requests.HOLD: requests.Hold(cause="rollback", revision="1", by="ann").text()}
ASKED = {requests.REQUEST: requests.Request(id="1", operation="sync", by="ann").text()}
FOLLOWS = {annotations.FOLLOWS: "staging"}


def release(given=None, *, running="", spec=None, **metadata):
    unused = "digest status chartName chartVersion configDigest firstDeployed lastDeployed"
    snapshot = dict.fromkeys(unused.split(), "") | {"name": "web", "namespace": "a", "version": 1}
    status = {"storageNamespace": "a", "history": [snapshot], "helmChart": "a/a-web"}
    status["inventory"] = {"entries": [{"id": "a_web__ConfigMap", "v": "v1"}]}
    own = {"namespace": "a", "name": "web", "annotations": given or {}}
    metadata = own | {"finalizers": [meta.FINALIZER]} | metadata
    spec = {"interval": "1h"} | (spec or {})
    found = HelmRelease.parse({"metadata": metadata, "spec": spec, "status": status})
    return transitions.running(found, running, 300) if running else found


def check(found, actions, saying):
    assert " ".join(each.action for each in found) == actions
    assert saying in str(found)


@pytest.mark.parametrize(
    ("given", "actions", "saying"),
    [
        (release(), "stop keep", "stops upgrades"),
        (release(running="test"), "continue stop keep", "the test that has begun"),
        (release(ASKED), "fail stop keep", "the sync that ann asked for is refused"),
        (release(deletionTimestamp="2030-01-01T00:00:00Z"), "delete stop keep", "uninstall"),
        (release(spec={"suspend": True}), "", ""),
    ],
)
def test_suspend(given, actions, saying):
    check(suspension.of_suspend(given), actions, saying)


@pytest.mark.parametrize(
    ("given", "needs", "actions", "saying"),
    [
        ({}, Dependencies(), "unknown", "you may not see"),
        ({annotations.SYNC: "manual"}, Dependencies(), "wait unknown", "any change waits for"),
        (CLOSED, Dependencies(), "wait unknown", "any change waits until"),
        (FOLLOWS, Dependencies(), "wait unknown", "its leaders (staging)"),
        (HELD, Dependencies(), "hold unknown", "rolled back to revision 1 by ann"),
        ({}, Dependencies("db is not ready"), "wait unknown", "db is not ready"),
        ({}, Dependencies(behind=Key("a", "db")), "wait unknown", "its dependency a/db"),
        ({annotations.SYNC: "never"}, Dependencies(), "fail", "it stalls"),
    ],
)
def test_resume_without_a_diff(given, needs, actions, saying):
    suspended = release(given, spec={"suspend": True})
    check(suspension.of_resume(suspended, None, needs), actions, saying)


@pytest.mark.parametrize(
    ("given", "revision", "actions", "saying"),
    [
        ({}, "", "unknown", "you may not see"),
        (CLOSED, "", "override unknown", "overrides its window"),
        (HELD, "", "override unknown", "ends the hold"),
        (FOLLOWS, "", "override unknown", "follows staging"),
        ({}, "2.0.0", "unknown hold", "held at 2.0.0"),
        ({requests.HOLD: "{"}, "", "fail", "it stalls"),
    ],
)
def test_sync_without_a_diff(given, revision, actions, saying):
    check(effects.of_sync(release(given), None, Dependencies(), revision), actions, saying)


@pytest.mark.parametrize(
    ("reason", "generation", "suspend", "actions"),
    [
        ("ReleaseNameTaken", 1, False, "fail"),
        ("ReleaseNameTaken", 2, False, "unknown"),
        ("ReleaseNameTaken", 2, True, "fail"),
        ("ReleaseNameTaken", 3, True, "unknown"),
        ("RetriesExceeded", 1, False, "unknown"),
    ],
)
def test_a_stall_that_no_sync_or_resume_ends(reason, generation, suspend, actions):
    given = release(spec={"suspend": suspend}, generation=1)
    given = transitions.with_conditions(given, transitions.conditions_of(given).stalled(reason, ""))
    given = given.replace(metadata=given.metadata.replace(generation=generation))
    of = suspension.of_resume if suspend else effects.of_sync
    check(of(given, None, Dependencies()), actions, "")


def test_a_bad_annotation_fails_a_rollback():
    check(effects.of_rollback(release({annotations.SYNC: "never"}), 1, None), "fail", "it stalls")


def test_a_suspended_parent_leaves_its_children_going():
    entries = [{"id": "a_db_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"}]
    parent = release().dump()
    parent["status"]["inventory"]["entries"] += entries
    found = suspension.of_suspend(HelmRelease.parse(parent))
    check(found, "stop continue keep", "('HelmRelease/a/db',)")


def test_terminate_says_whether_helm_runs():
    check(effects.of_terminate(release(ASKED)), "stop keep hold", "Helm is not running")
    check(effects.of_terminate(release(running="install")), "stop keep hold", "running install")


@pytest.mark.parametrize(
    ("given", "cascade", "actions", "saying"),
    [
        (release(), False, "delete keep", "cascade is off"),
        (release({annotations.CASCADE: "false"}), True, "delete keep", "cascade is false"),
        (release(spec={"suspend": True}), True, "delete keep keep", "is suspended"),
        (release(finalizers=[]), True, "delete keep keep", "has no finalizer"),
        (release({annotations.CASCADE: "no"}), True, "delete wait", "mended"),
        (release({annotations.SYNC: "never"}), True, "delete", "HelmChart/a/a-web"),
        (
            release(labels={"kustomize.toolkit.fluxcd.io/name": "apps"}),
            True,
            "continue delete",
            "can create it again",
        ),
    ],
)
def test_deletion_by_the_object_alone(given, cascade, actions, saying):
    found = deletion.by_object_alone(given, cascade=cascade)
    check(found, actions, saying)
    assert (found[-1].objects == ("ConfigMap/a/web",)) == actions.endswith("keep")


@pytest.mark.parametrize(
    ("owner", "phase", "drift", "action"),
    [
        ("ReplicaSet", "Running", "disabled", "run"),
        ("Job", "Running", "disabled", "fail"),
        ("Job", "Succeeded", "disabled", "skip"),
        ("Cluster", "Running", "disabled", "unknown"),
        ("", "Running", "disabled", "skip"),
        ("", "Running", "enabled", "run"),
    ],
)
def test_what_follows_the_deletion_of_a_pod(owner, phase, drift, action):
    metadata = {"name": "p", "ownerReferences": [{"kind": owner, "name": "o"}] if owner else []}
    pod = {"kind": "Pod", "metadata": metadata, "status": {"phase": phase}}
    found = pods.of_delete(release(spec={"driftDetection": {"mode": drift}}), pod)
    check(found, f"delete {action}", "Pod/p")


def test_a_hold_that_comes_after_the_preview_is_not_ended_by_it():
    previewed = write.fingerprint(release())
    write.check_unchanged(release(running="test"), previewed)
    with pytest.raises(write.OperationRefused, match="has changed since the preview"):
        write.check_unchanged(release(HELD), previewed)
