from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api.resources import Key
from helmrunner.concurrency.backoff import Backoff
from helmrunner.release import conditions, digests, holds, plan, requests, restore
from helmrunner.release.chart import references
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.release.observation import Observation
from helmrunner.release.plan import Stored
from helmrunner.release.record import Record
from helmrunner.release.retries import MAX_UNFINISHED
from helmrunner.release.state import ReleaseState, Stall, Step
from tests.release import test_state
from tests.release.test_state import DESIRED, EXCEEDED, LABELS, TESTS

KEY = Key("apps", "web")
NOW = datetime(2031, 1, 1, tzinfo=UTC)
LAST = {"upgrade": {"remediation": {"remediateLastFailure": True}}}
HOURLY = {"upgrade": {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}}
MANUAL = holds.BlockedChange("AwaitingApproval", "", frozenset({Step.INSTALL, Step.UPGRADE}))
FAILED, GOOD = {"status": "failed"}, {"version": 1}


def release(spec=None, history=({},), annotations=None, **status):
    made = test_state.release(spec, history, storageNamespace="apps", **status)
    return made.replace(metadata=made.metadata.replace(uid="new", annotations=annotations or {}))


def snapshot(fields):
    return release(history=[fields]).status.history[0]


def stored(fields=None, *, target=None, **seen):
    newest = Observation(snapshot(fields or {}), **{"owner": KEY} | seen)
    return Stored(newest, rollback_target=target and snapshot(target))


def said(type_, reason, seconds_ago=0, status="False"):
    time = f"{NOW - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"
    return {"type": type_, "status": status, "reason": reason, "lastTransitionTime": time}


def step_of(planned):
    return planned.step.reason if isinstance(planned.step, Stall) else planned.step


PENDING = {
    "lastAttemptedReleaseAction": "install",
    "conditions": [said("Released", "PendingRelease")],
}
ONE_FAILURE = {"upgradeFailures": 1, "failures": 1}


@pytest.mark.parametrize(
    ("given", "found", "step", "waits"),
    [
        (release(history=[]), None, Step.INSTALL, True),
        (release(), stored(), Step.NOTHING, False),
        (release(TESTS), stored(), Step.TEST, False),
        (release(), stored(pinned_to="main_0123"), Step.UPGRADE, True),
        (release(), stored({"configDigest": "merged"}), Step.UPGRADE, True),
        (
            release(),
            replace(stored({"configDigest": "merged"}), preserved_digest="merged"),
            Step.NOTHING,
            False,
        ),
        (release(history=[], **PENDING), stored(FAILED), Step.INSTALL, True),
        (release(history=[], **PENDING), stored(FAILED, owner=None), Step.UPGRADE, True),
        (release({"releaseName": "other"}), None, Step.UNINSTALL, True),
        (
            release(LAST, [FAILED, GOOD], **ONE_FAILURE),
            stored(FAILED, target=GOOD),
            Step.ROLLBACK,
            False,
        ),
        (release(LAST, [FAILED, GOOD], **ONE_FAILURE), stored(FAILED), Step.UPGRADE, True),
        (release(LAST, [FAILED], **ONE_FAILURE), stored(FAILED, target=GOOD), Step.ROLLBACK, False),
        (release(LAST, [FAILED], **ONE_FAILURE), stored(FAILED), "MissingRollbackTarget", False),
    ],
)
def test_the_step_and_whether_it_waits_for_approval(given, found, step, waits):
    planned = plan.decide(given, DESIRED, found, held=MANUAL)
    assert (step_of(planned), planned.blocked_by is not None) == (step, waits)
    assert planned.settled == (step in (Step.NOTHING, Step.TEST))
    assert (planned.rollback_target is not None) == (step is Step.ROLLBACK)
    assert (planned.moved is not None) == (step is Step.UNINSTALL)


@pytest.mark.parametrize(
    ("spec", "outcomes", "annotations", "seconds"),
    [
        (HOURLY, [said("Released", "UpgradeFailed", 600)], {}, 3001),
        (HOURLY, [said("Released", "UpgradeFailed", 3601)], {}, None),
        (HOURLY, [said("Released", "UpgradeFailed", -9999)], {}, None),
        (
            HOURLY,
            [said("Released", "UpgradeFailed")],
            {"reconcile.fluxcd.io/requestedAt": "now"},
            None,
        ),
        (HOURLY, [said("Released", "HealthCheckCanceled")], {}, None),
        (HOURLY, [said("Released", "HelmKilled", 1)], {}, 8),
        (
            {"upgrade": {"remediation": {"retries": 9}}},
            [said("Remediated", "RollbackSucceeded", 1, "True")],
            {},
            3,
        ),
    ],
)
def test_a_retry_waits_for_its_time(spec, outcomes, annotations, seconds):
    given = release(spec, [FAILED], annotations, conditions=outcomes, failures=3, upgradeFailures=3)
    found = stored(FAILED, target=GOOD, since_deployed=3)
    planned = plan.decide(given, DESIRED, found, backoff=Backoff(1, 900), now=NOW)
    assert (planned.delay and planned.delay.seconds) == seconds
    assert plan.decide(given, DESIRED, found, forced=True, now=NOW).delay is None


@pytest.mark.parametrize(
    ("failures", "revisions", "exempt"), [(8, 50, True), (500, 8, True), (9, 9, False)]
)
def test_only_transient_errors_that_made_revisions_are_counted(failures, revisions, exempt):
    given = release(None, [FAILED], failures=failures, conditions=[said("Released", "HelmKilled")])
    planned = plan.decide(given, DESIRED, stored(FAILED, since_deployed=revisions))
    assert (planned.step, planned.may_be_exempt) == (Step.UPGRADE, exempt)


@pytest.mark.parametrize(
    ("spec", "history", "status", "attempts", "step"),
    [
        (None, [GOOD], "failed", MAX_UNFINISHED - 1, Step.UPGRADE),
        (None, [GOOD], "failed", MAX_UNFINISHED, EXCEEDED),
        (LAST, [GOOD], "failed", MAX_UNFINISHED, Step.ROLLBACK),
        (LAST, [GOOD], "failed", MAX_UNFINISHED + 2, EXCEEDED),
        (None, [GOOD], "deployed", 500, Step.UPGRADE),
        (None, [], "deployed", MAX_UNFINISHED, EXCEEDED),
    ],
)
def test_attempts_that_leave_no_result_come_to_an_end(spec, history, status, attempts, step):
    newest = {"version": attempts + 1, "status": status, "digest": "other"}
    since = attempts * (status == "failed")
    found = stored(newest, target=GOOD, owner_uid="new", since_deployed=since)
    assert step_of(plan.decide(release(spec, history, failures=attempts), DESIRED, found)) == step


def record(description="Upgrade complete", *, hook=None, manifest="", version="1.0.0", **labels):
    info = {
        "status": "deployed",
        "description": description,
        "last_deployed": "2031-01-01T00:00:00Z",
    }
    body = {"name": "web", "namespace": "apps", "version": 2, "info": info, "manifest": manifest}
    body["chart"] = {"metadata": {"name": "web", "version": version}}
    body["hooks"] = [{"name": "ping", "events": ["test"], "last_run": hook}]
    return Record(body, **{"owner": KEY, "made_as": "2", "post_render": "none"} | labels)


def by_flux(name):
    labels = f"helm.toolkit.fluxcd.io/name: {name}, helm.toolkit.fluxcd.io/namespace: apps"
    return record(manifest=f"metadata: {{labels: {{{labels}}}}}", owner=None, made_as="")


@pytest.mark.parametrize(
    ("made", "ours"),
    [
        (record(), True),
        (record(made_as=""), True),
        (record(made_as="1"), False),
        (record("Rollback to 1", made_as="1"), True),
        (record(owner=Key("apps", "rival")), False),
        (record(owner=None, made_as=""), False),
        (by_flux("web"), True),
        (by_flux("rival"), False),
    ],
)
def test_whose_a_record_is(made, ours):
    assert restore.is_made_for(release(), made) == ours


def ran(phase, year=2031):
    return {"phase": phase, "started_at": f"{year}-01-01T00:00:05Z"}


@pytest.mark.parametrize(
    ("spec", "made", "state"),
    [
        (None, record(), ReleaseState.IN_SYNC),
        (None, record(made_as="", post_render=""), ReleaseState.IN_SYNC),
        (LABELS, record(made_as="", post_render=""), ReleaseState.OUT_OF_SYNC),
        (LABELS, record(), ReleaseState.OUT_OF_SYNC),
        (
            LABELS,
            record(post_render=digests.post_render_label(release(LABELS).spec)),
            ReleaseState.IN_SYNC,
        ),
        (None, record(post_render="removed"), ReleaseState.OUT_OF_SYNC),
        (None, record(version="0.9.0"), ReleaseState.OUT_OF_SYNC),
        (TESTS, record(), ReleaseState.UNTESTED),
        (TESTS, record(hook=ran("Succeeded")), ReleaseState.IN_SYNC),
        (TESTS, record(hook=ran("Succeeded", 2030)), ReleaseState.UNTESTED),
        (TESTS, record(hook=ran("Failed")), ReleaseState.FAILED),
    ],
)
def test_a_restored_release_is_classified_by_its_record(spec, made, state):
    given = release(spec, [], lastAttemptedReleaseAction=None)
    desired = replace(DESIRED, values_digest=digests.values_digest({}))
    found = restore.of(given, desired, made, "sha256")
    planned = plan.decide(given, desired, replace(stored(), restoration=found), forced=True)
    assert (planned.restored, planned.state) == (True, state)
    assert (planned.step is Step.NOTHING) == (state is ReleaseState.IN_SYNC)

    doubted = replace(stored(), restoration=replace(found, doubt="it is missing"))
    planned = plan.decide(given, desired, doubted)
    assert (planned.step, planned.why) == (Step.UPGRADE, "it is missing")
    assert not conditions.is_true(planned.release.status.conditions, "Released")


@pytest.mark.parametrize(
    ("history", "action", "fields", "seen", "applies"),
    [
        ([], None, {}, {}, True),
        ([], None, FAILED, {}, True),
        ([], "install", {}, {}, False),
        ([], None, {"namespace": "elsewhere"}, {}, False),
        ([], None, {"chartName": "api"}, {}, False),
        ([GOOD], "install", {}, {"owner_uid": "old"}, True),
        ([GOOD], "install", {}, {"owner_uid": "new"}, False),
        ([{}], "install", {}, {"owner_uid": "old"}, False),
    ],
)
def test_when_a_status_has_lost_a_record(history, action, fields, seen, applies):
    given = release(None, history, lastAttemptedReleaseAction=action)
    assert restore.may_apply(given, DESIRED, stored(fields, **seen).newest) == applies


@pytest.mark.parametrize(("label", "known"), [("1.0.0_" + "a" * 12, True), ("b" * 12, False)])
def test_an_oci_digest_is_restored_only_if_the_record_bears_it_out(label, known):
    desired = replace(DESIRED, oci_digest="sha256:" + "a" * 64)
    found = restore.of(release(), desired, record(source_revision=label), "sha256")
    assert found.snapshot.oci_digest == (desired.oci_digest if known else "")


@pytest.mark.parametrize(
    ("reference", "confined", "gate", "reason"),
    [
        (None, False, False, "ArtifactFailed"),
        ({"kind": "HelmChart", "namespace": "apps"}, True, False, None),
        ({"kind": "HelmChart", "namespace": "other"}, False, False, None),
        ({"kind": "HelmChart", "namespace": "other"}, True, False, "AccessDenied"),
        ({"kind": "ExternalArtifact"}, False, False, "AccessDenied"),
        ({"kind": "ExternalArtifact"}, True, True, None),
    ],
)
def test_which_sources_may_be_named(reference, confined, gate, reason):
    given = release(reference and {"chartRef": reference | {"name": "chart"}})
    gates = FeatureGates(external_artifact=gate)
    refused = references.refusal(given, gates, no_cross_namespace=confined)
    assert (refused and refused.reason) == reason


@pytest.mark.parametrize(
    ("change", "spec", "lasts"),
    [(True, False, True), (False, True, True), (False, False, False)],
)
def test_a_hold_lasts_while_it_names_the_desired_state(change, spec, lasts):
    desired = requests.DesiredChange(release(), "1.0.0", "sha256:values")
    named = {"spec": requests.spec_id(release())} if spec else {"change": "another"}
    hold = requests.Hold(cause="rollback", **({"change": desired.state} if change else named))
    lasting = requests.lasting_hold(hold, desired, None)
    assert lasting == (requests.Hold(cause="rollback", change=desired.state) if lasts else None)
