import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import transitions
from helmrunner.release.state import Desired, Stall

DESIRED = Desired(chart_name="web", chart_version="1.0.0", values_digest="sha256:values")
SNAPSHOT = dict.fromkeys(("digest", "configDigest", "firstDeployed", "lastDeployed"), "") | {
    "name": "web",
    "namespace": "apps",
    "version": 2,
    "status": "deployed",
    "chartName": "web",
    "chartVersion": "1.0.0",
}
ATTEMPTED = {
    "lastAttemptedGeneration": 3,
    "lastAttemptedRevision": "1.0.0",
    "lastAttemptedConfigDigest": "sha256:values",
    "lastAttemptedReleaseAction": "upgrade",
    "failures": 3,
    "installFailures": 1,
    "upgradeFailures": 2,
}
TESTS = {"test": {"enable": True}}
IGNORED_TESTS = {"test": {"enable": True, "ignoreFailures": True}}
RETRY = {"upgrade": {"strategy": {"name": "RetryOnFailure"}}}
UPGRADED = ("Released", "True", "UpgradeSucceeded", 3)
UPGRADE_FAILED = ("Released", "False", "UpgradeFailed", 3)
TEST_FAILED = ("TestSuccess", "False", "TestFailed", 3)
ROLLED_BACK = ("Remediated", "True", "RollbackSucceeded", 3)


def release(spec=None, conditions=(), *, history=({},), annotations=None, **status):
    status = ATTEMPTED | status | {"history": [SNAPSHOT | each for each in history]}
    status["conditions"] = [
        {"type": t, "status": s, "reason": r, "message": f"{r}!", "observedGeneration": g}
        for t, s, r, g in conditions
    ]
    annotations = {f"reconcile.fluxcd.io/{k}": v for k, v in (annotations or {}).items()}
    metadata = {"name": "web", "namespace": "apps", "generation": 3, "annotations": annotations}
    spec = {"interval": "1m", **(spec or {})}
    return HelmRelease.parse({"metadata": metadata, "spec": spec, "status": status})


def shown(given):
    return {c.type: (c.status, c.reason) for c in given.status.conditions}


def counters(given):
    return given.status.failures, given.status.install_failures, given.status.upgrade_failures


@pytest.mark.parametrize(
    ("spec", "conditions", "ready"),
    [
        ({}, [], None),
        ({}, [UPGRADED], ("True", "UpgradeSucceeded")),
        ({}, [UPGRADE_FAILED], ("False", "UpgradeFailed")),
        ({}, [UPGRADE_FAILED, ROLLED_BACK], ("False", "RollbackSucceeded")),
        ({}, [UPGRADED, (*ROLLED_BACK[:3], 2)], ("True", "UpgradeSucceeded")),
        ({}, [UPGRADED, TEST_FAILED], ("True", "UpgradeSucceeded")),
        (TESTS, [UPGRADED, TEST_FAILED], ("False", "TestFailed")),
        (TESTS, [UPGRADED, TEST_FAILED, ROLLED_BACK], ("False", "RollbackSucceeded")),
        (TESTS, [UPGRADE_FAILED, ("TestSuccess", "True", "Ok", 2)], ("False", "UpgradeFailed")),
        (IGNORED_TESTS, [UPGRADED, TEST_FAILED], ("True", "UpgradeSucceeded")),
    ],
)
def test_ready_summarizes(spec, conditions, ready):
    assert shown(transitions.summarized(release(spec, conditions))).get("Ready") == ready


@pytest.mark.parametrize("causes", [[UPGRADE_FAILED], [UPGRADED, TEST_FAILED]])
def test_ready_keeps_the_cause_of_a_remediation(causes):
    after = transitions.summarized(release(TESTS, [*causes, ROLLED_BACK]))
    message = transitions.conditions_of(after).get("Ready").message
    assert message.startswith("RollbackSucceeded!")
    assert message.endswith(f"{causes[-1][2]}!")


@pytest.mark.parametrize(
    ("annotations", "status", "reset"),
    [
        ({}, {}, False),
        ({}, {"lastAttemptedGeneration": 2}, True),
        ({}, {"lastAttemptedRevision": "0.9.0"}, True),
        ({}, {"lastAttemptedConfigDigest": "other"}, True),
        ({"requestedAt": "a"}, {}, False),
        ({"resetAt": "a"}, {}, False),
        ({"resetAt": "a", "requestedAt": "b"}, {}, False),
        ({"resetAt": "a", "requestedAt": "a"}, {}, True),
        ({"resetAt": "a", "requestedAt": "a"}, {"lastHandledResetAt": "a"}, False),
        ({"resetAt": "a", "requestedAt": "a"}, {"lastHandledReconcileAt": "a"}, False),
        ({"forceAt": "a", "requestedAt": "a"}, {}, False),
    ],
)
def test_counters_reset(annotations, status, reset):
    after = transitions.attempting(release(annotations=annotations, **status), DESIRED)
    assert counters(after) == ((0, 0, 0) if reset else (3, 1, 2))
    assert after.status.last_handled_reset_at == annotations.get("resetAt", "")
    assert after.status.last_handled_force_at == annotations.get("forceAt", "")


@pytest.mark.parametrize(
    ("action", "uses_retry", "expected"),
    [("install", True, (4, 2, 2)), ("upgrade", True, (4, 1, 3)), ("upgrade", False, (4, 1, 2))],
)
def test_a_failure_is_counted(action, uses_retry, expected):
    given = release(lastAttemptedReleaseAction=action)
    after = transitions.failed(given, "Released", "Broken", "no", uses_retry=uses_retry)
    assert (counters(after), shown(after)["Ready"]) == (expected, ("False", "Broken"))


@pytest.mark.parametrize(
    ("spec", "expected", "ready"),
    [
        ({}, (3, 1, 2), ("True", "UpgradeSucceeded")),
        (RETRY, (0, 0, 0), ("True", "UpgradeSucceeded")),
        (TESTS, (3, 1, 2), ("Unknown", "AwaitingTests")),
    ],
)
def test_success(spec, expected, ready):
    after = transitions.released(release(spec), "upgrade")
    assert (counters(after), shown(after)["Ready"]) == (expected, ready)


def test_post_render_digests_are_recorded_only_on_success():
    given = release({"postRenderers": [], "commonMetadata": {}})
    failed = transitions.failed(given, "Released", "UpgradeFailed", "no", uses_retry=True).status
    assert failed.observed_post_renderers_digest == failed.observed_common_metadata_digest == ""
    done = transitions.released(given, "upgrade").status
    assert done.observed_post_renderers_digest.startswith("sha256:")
    assert done.observed_common_metadata_digest.startswith("sha256:")


def test_an_upgrade_clears_the_last_outcome():
    old = [TEST_FAILED, ROLLED_BACK, ("Stalled", "True", "RetriesExceeded", 3)]
    after = transitions.running(release(TESTS, old, lastAttemptedReleaseAction=None), "upgrade", 60)
    progressing = {"Ready": ("Unknown", "Progressing"), "Reconciling": ("True", "Progressing")}
    assert shown(after) == progressing
    assert after.status.last_attempted_release_action == "upgrade"


@pytest.mark.parametrize(
    ("stored", "kept"),
    [({"version": 3, "status": "failed"}, 1), ({"version": 3}, 0), ({"status": "failed"}, 0)],
)
def test_adopting_keeps_history_only_behind_a_newer_failure(stored, kept):
    snapshot = release(history=[stored]).status.history[0]
    assert len(transitions.adopting(release(), snapshot).status.history) == kept


@pytest.mark.parametrize(
    ("spec", "newest", "ready"),
    [
        ({}, {"version": 1}, ("True", "InstallSucceeded")),
        ({}, {}, ("True", "UpgradeSucceeded")),
        (TESTS, {"testHooks": {}}, ("True", "TestSucceeded")),
        (TESTS, {"testHooks": {"ping": {"phase": "Failed"}}}, ("False", "TestFailed")),
    ],
)
def test_in_sync_forgets_a_reverted_failure(spec, newest, ready):
    old = [UPGRADE_FAILED, ROLLED_BACK, ("Stalled", "True", "RetriesExceeded", 2)]
    after = shown(transitions.in_sync(release(spec, old, history=[newest])))
    assert after["Ready"] == ready
    assert not after.keys() & {"Remediated", "Stalled", "Reconciling"}


@pytest.mark.parametrize(
    ("conditions", "reason"),
    [([], "RetriesExceeded"), ([UPGRADED], "RetriesExceeded"), ([UPGRADE_FAILED], "UpgradeFailed")],
)
def test_a_stall_is_never_ready_and_excludes_reconciling(conditions, reason):
    given = transitions.retrying(release({}, conditions))
    after = transitions.stalled(given, Stall("RetriesExceeded", "gave up"))
    assert shown(after)["Ready"] == ("False", reason)
    assert shown(after).keys() & {"Stalled", "Reconciling"} == {"Stalled"}
    assert shown(transitions.retrying(after)).keys() & {"Stalled", "Reconciling"} == {"Reconciling"}


@pytest.mark.parametrize(
    ("spec", "good", "kept"),
    [
        ({}, 8, [9, 8]),
        ({}, 2, [9, 8, 7, 6, 5, 2]),
        ({}, None, [9, 8, 7, 6, 5]),
        (RETRY, 8, [9, 8, 7, 6, 5]),
    ],
)
def test_history_is_trimmed_past_the_rollback_target(spec, good, kept):
    history = [{"version": v, "status": "superseded" if v == good else "failed"} for v in range(10)]
    after = transitions.trimmed(release(spec, history=history))
    assert [each.version for each in after.status.history] == kept


def test_forgetting_a_release():
    after = transitions.forgotten(release(storageNamespace="apps", inventory={"entries": []}))
    status = after.status
    assert (status.history, status.inventory, status.storage_namespace) == ([], None, "")
    assert counters(after) == (0, 0, 0)
