import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import state
from helmrunner.release.state import Desired, Finding, ReleaseState, Stall, Step

DESIRED = Desired(chart_name="web", chart_version="1.0.0", values_digest="sha256:values")
SNAPSHOT = {
    "apiVersion": "v2",
    "digest": "sha256:record",
    "name": "web",
    "namespace": "apps",
    "version": 2,
    "status": "deployed",
    "chartName": "web",
    "chartVersion": "1.0.0",
    "configDigest": "sha256:values",
    "firstDeployed": "",
    "lastDeployed": "",
}
TESTS = {"test": {"enable": True}}
RELEASED = [{"type": "Released", "status": "True", "reason": "InstallSucceeded"}]
SETTLED = {"observedGeneration": 3, "conditions": RELEASED}
PASSED = {"testHooks": {"ping": {"phase": "Succeeded"}}}
FAILED = {"testHooks": {"ping": {"phase": "Failed"}}}
RUNNING = {"testHooks": {"ping": {"phase": "Running"}}}
LABELS = {"commonMetadata": {"labels": {"team": "a"}}}
RETRY = {"strategy": {"name": "RetryOnFailure"}}
EXCEEDED = "RetriesExceeded"


def release(spec=None, history=({},), **status):
    status = {"lastAttemptedReleaseAction": "upgrade", **status}
    status["history"] = [SNAPSHOT | each for each in history]
    metadata = {"name": "web", "namespace": "apps", "generation": 3}
    spec = {"interval": "1m", **(spec or {})}
    return HelmRelease.parse({"metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("history", "stored", "expected"),
    [
        ([], None, ReleaseState.ABSENT),
        ([{}], None, ReleaseState.ABSENT),
        ([], {"status": "pending-install"}, ReleaseState.LOCKED),
        ([{}], {"status": "pending-upgrade", "digest": "other"}, ReleaseState.LOCKED),
        ([{}], {"status": "pending-rollback"}, ReleaseState.LOCKED),
        ([], {}, ReleaseState.UNMANAGED),
        ([], {"status": "failed"}, ReleaseState.UNMANAGED),
        ([], {"status": "uninstalled"}, ReleaseState.ABSENT),
        ([{}], {"digest": "other"}, ReleaseState.UNMANAGED),
        ([{}], {"digest": "other", "status": "failed"}, ReleaseState.UNMANAGED),
        ([{"apiVersion": ""}], {"digest": "other", "version": 9}, ReleaseState.IN_SYNC),
        ([{"version": 1, "digest": "older"}, {}], {}, ReleaseState.IN_SYNC),
        ([{}], {"status": "failed", "chartVersion": "0.9.0"}, ReleaseState.FAILED),
        ([{}], {"status": "uninstalled"}, ReleaseState.ABSENT),
        ([{}], {"status": "uninstalling"}, ReleaseState.UNINSTALLING),
        ([{}], {"status": "superseded"}, ReleaseState.OUT_OF_SYNC),
        ([{}], {"status": "unknown"}, ReleaseState.LOCKED),
        ([{}], {"status": "not-one-of-helms"}, ReleaseState.UNKNOWN),
        ([{}], {"chartName": "api"}, ReleaseState.OUT_OF_SYNC),
        ([{}], {"chartVersion": "1.0.0+abc"}, ReleaseState.OUT_OF_SYNC),
        ([{}], {"configDigest": "other"}, ReleaseState.OUT_OF_SYNC),
        ([{}], {}, ReleaseState.IN_SYNC),
    ],
)
def test_classify_by_the_newest_record(history, stored, expected):
    snapshot = None if stored is None else release(history=[stored]).status.history[0]
    assert state.classify(release(history=history), DESIRED, snapshot).state == expected


@pytest.mark.parametrize(
    ("spec", "newest", "status", "expected"),
    [
        (LABELS, {}, {"conditions": RELEASED, "observedGeneration": 2}, ReleaseState.OUT_OF_SYNC),
        (LABELS, {}, SETTLED, ReleaseState.OUT_OF_SYNC),
        (LABELS, {"apiVersion": ""}, SETTLED, ReleaseState.IN_SYNC),
        (LABELS, {}, {"observedGeneration": 3}, ReleaseState.OUT_OF_SYNC),
        ({"postRenderers": []}, {}, {}, ReleaseState.OUT_OF_SYNC),
        ({}, {}, {"observedPostRenderersDigest": "sha256:removed"}, ReleaseState.OUT_OF_SYNC),
        ({}, {}, {"observedCommonMetadataDigest": "sha256:removed"}, ReleaseState.OUT_OF_SYNC),
        (TESTS, {}, {}, ReleaseState.UNTESTED),
        (TESTS, RUNNING, {}, ReleaseState.UNTESTED),
        (TESTS, {"configDigest": "other"}, {}, ReleaseState.OUT_OF_SYNC),
        (TESTS, {"testHooks": {}}, {}, ReleaseState.IN_SYNC),
        (TESTS, PASSED, {}, ReleaseState.IN_SYNC),
        (TESTS, FAILED, {}, ReleaseState.FAILED),
        ({}, FAILED, {}, ReleaseState.IN_SYNC),
        ({"test": {"enable": True, "ignoreFailures": True}}, FAILED, {}, ReleaseState.IN_SYNC),
        (
            TESTS | {"upgrade": {"remediation": {"ignoreTestFailures": True}}},
            FAILED,
            {},
            ReleaseState.IN_SYNC,
        ),
    ],
)
def test_classify_a_deployed_release(spec, newest, status, expected):
    given = release(spec, [newest], **status)
    assert state.classify(given, DESIRED, given.status.history[0]).state == expected


def outcome(given, found, *, forced=False):
    choice = state.choose(given, Finding(found), forced=forced)
    return choice.reason if isinstance(choice, Stall) else choice


@pytest.mark.parametrize(
    ("found", "status", "plain", "forced"),
    [
        (ReleaseState.ABSENT, {}, Step.INSTALL, Step.INSTALL),
        (ReleaseState.ABSENT, {"installFailures": 1}, EXCEEDED, Step.INSTALL),
        (ReleaseState.ABSENT, {"upgradeFailures": 1, "failures": 9}, Step.INSTALL, Step.INSTALL),
        (ReleaseState.OUT_OF_SYNC, {"installFailures": 1}, Step.UPGRADE, Step.UPGRADE),
        (ReleaseState.OUT_OF_SYNC, {"upgradeFailures": 1}, EXCEEDED, Step.UPGRADE),
        (ReleaseState.LOCKED, {"upgradeFailures": 1}, Step.UNLOCK, Step.UNLOCK),
        (ReleaseState.UNINSTALLING, {}, Step.FINISH_UNINSTALL, Step.FINISH_UNINSTALL),
        (ReleaseState.UNMANAGED, {"upgradeFailures": 1}, Step.UPGRADE, Step.UPGRADE),
        (ReleaseState.UNTESTED, {}, Step.TEST, Step.UPGRADE),
        (ReleaseState.IN_SYNC, {}, Step.NOTHING, Step.UPGRADE),
        (ReleaseState.FAILED, {"upgradeFailures": 1}, EXCEEDED, Step.UPGRADE),
        (ReleaseState.FAILED, {"lastAttemptedReleaseAction": None}, Step.UPGRADE, Step.UPGRADE),
    ],
)
def test_choose(found, status, plain, forced):
    given = release(**status)
    assert (outcome(given, found), outcome(given, found, forced=True)) == (plain, forced)


@pytest.mark.parametrize(
    ("action", "options", "failures", "expected"),
    [
        ("install", {}, 0, Step.UPGRADE),
        ("install", {}, 1, EXCEEDED),
        ("install", RETRY, 9, Step.UPGRADE),
        ("install", {"remediation": {"retries": 1}}, 1, Step.UNINSTALL),
        ("install", {"remediation": {"retries": 1}}, 2, EXCEEDED),
        ("install", {"remediation": {"retries": -1}}, 99, Step.UNINSTALL),
        ("install", {"remediation": {"remediateLastFailure": True}}, 1, Step.UNINSTALL),
        ("upgrade", RETRY, 9, Step.UPGRADE),
        ("upgrade", {"remediation": {"retries": 1}}, 1, Step.ROLLBACK),
        ("upgrade", {"remediation": {"retries": 1}}, 2, Step.ROLLBACK),
        ("upgrade", {"remediation": {"retries": 1, "remediateLastFailure": False}}, 2, EXCEEDED),
        ("upgrade", {"remediation": {"retries": 1, "strategy": "uninstall"}}, 1, Step.UNINSTALL),
    ],
)
def test_choose_after_a_failure(action, options, failures, expected):
    status = {"lastAttemptedReleaseAction": action, f"{action}Failures": failures}
    history = [{"status": "failed"}, {"version": 1}]
    assert outcome(release({action: options}, history, **status), ReleaseState.FAILED) == expected


@pytest.mark.parametrize("earlier", [{"status": "failed"}, FAILED])
def test_a_rollback_needs_a_good_revision(earlier):
    spec = {"upgrade": {"remediation": {"retries": 1}}}
    given = release(spec, [{"status": "failed"}, {"version": 1} | earlier], upgradeFailures=1)
    assert outcome(given, ReleaseState.FAILED) == "MissingRollbackTarget"


@pytest.mark.parametrize(
    ("found", "action", "reason", "history", "expected"),
    [
        (ReleaseState.UNMANAGED, "install", "PendingRelease", [], Step.INSTALL),
        (ReleaseState.FAILED, "install", "PendingRelease", [{"status": "failed"}], Step.INSTALL),
        (ReleaseState.UNMANAGED, "install", "PendingRelease", [{}], Step.UPGRADE),
        (ReleaseState.UNMANAGED, "upgrade", "PendingRelease", [], Step.UPGRADE),
        (ReleaseState.IN_SYNC, "upgrade", "APIServerUnavailable", [{}], Step.UPGRADE),
        (ReleaseState.IN_SYNC, "upgrade", "UpgradeFailed", [{}], Step.NOTHING),
    ],
)
def test_an_action_that_was_cut_short_is_still_owed(found, action, reason, history, expected):
    conditions = [{"type": "Released", "status": "False", "reason": reason}]
    given = release(history=history, lastAttemptedReleaseAction=action, conditions=conditions)
    assert outcome(given, found) == expected
