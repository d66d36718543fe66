from datetime import UTC, datetime, timedelta

import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import conditions, plan, requests, transitions
from helmrunner.release.observation import Observation
from helmrunner.release.rollout import choice, runs, verification
from helmrunner.release.rollout.charts import ChartId
from helmrunner.release.state import Desired, Step
from tests.support.rollout import VERIFY_FOR

START = datetime(2031, 1, 1, tzinfo=UTC)
GOOD = ("Ready True UpgradeSucceeded", "Healthy True Healthy")
ROLLED_BACK = ("Ready False RollbackSucceeded", "Healthy True Healthy")
SOAK = 60


def at(seconds):
    return START + timedelta(seconds=seconds)


def chart(version):
    return ChartId(name="demo", version=version, content=version.replace(".", ""))


def release(revisions, *said, since=0, **status):
    """`revisions` are VERSION[:STATUS[:ACTION]], the oldest first."""
    history = []
    for number, text in enumerate(revisions.split(), 1):
        version, state, action = [*text.split(":"), "", ""][:3]
        state = state or ("deployed" if number == len(revisions.split()) else "superseded")
        fields = {"version": number, "status": state, "action": action, "chartVersion": version}
        fixed = dict.fromkeys(("digest", "configDigest", "firstDeployed", "lastDeployed"), "")
        names = {"apiVersion": "v2", "name": "web", "namespace": "apps", "chartName": "demo"}
        history.insert(0, fixed | names | fields)
    time = {"lastTransitionTime": conditions.moment(at(since))}
    listed = [dict(zip(("type", "status", "reason"), e.split(), strict=True)) | time for e in said]
    metadata = {"name": "web", "namespace": "apps", "generation": 1}
    status = {"history": history, "conditions": listed, "lastAttemptedGeneration": 1} | status
    spec = {"interval": "1m", "upgrade": {"remediation": {"retries": 1}}}
    metadata["annotations"] = {VERIFY_FOR: "10m"}
    return HelmRelease.parse({"metadata": metadata, "spec": spec, "status": status})


def after(*checks, known=None):
    for given, seconds in checks:
        running = chart(given.status.history[0].chart_version)
        known = runs.updated(known, given, running, {SOAK}, checked_at=at(seconds))
    return known


def passed(known):
    return sorted(each.chart.version for each in known.runs if each.has_passed(SOAK))


SOAKED = (release("1.0 1.1", *GOOD), 61)
VERIFYING = (release("1.0 1.1", *GOOD, "Verified Unknown Verifying"), 61)
DEGRADED = release("1.0 1.1", "Ready True UpgradeSucceeded", "Healthy False Degraded")
FAILED = {"failures": 1, "lastAttemptedRevision": "1.1"}
UNFINISHED = ("Ready False HelmKilled", "Released False HelmKilled")


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ([(release("1.0 1.1", *GOOD), 60)], []),
        ([SOAKED], ["1.1"]),
        ([SOAKED, (release("1.0 1.1 1.2", *GOOD, since=70), 80)], ["1.1"]),
        ([(SOAKED[0], 50), (DEGRADED, 55), (release("1.0 1.1", *GOOD, since=56), 110)], []),
        ([SOAKED, (DEGRADED, 70)], []),
        ([SOAKED, (DEGRADED, 70), (release("1.0 1.1", *GOOD, since=75), 76)], ["1.1"]),
        ([SOAKED, (DEGRADED, 70), (release("1.0 1.1 1.2", *GOOD, since=75), 76)], []),
        ([VERIFYING, (release("1.0 1.1", *GOOD, "Verified False VerificationFailed"), 70)], []),
        ([VERIFYING, (release("1.0 1.1 1.1:failed", "Released False UpgradeFailed"), 70)], []),
        ([SOAKED, (release("1.1:failed 1.1:failed", "Released False UpgradeFailed"), 70)], ["1.1"]),
        ([SOAKED, (release("1.0 1.1 1.0::rollback", *GOOD, since=70), 71)], []),
        ([SOAKED, (release("1.0 1.1 1.0::upgrade", *GOOD, since=70), 71)], []),
        ([SOAKED, (release("1.0 1.1 1.1:failed", "Released False UpgradeFailed"), 70)], ["1.1"]),
        ([SOAKED, (release("1.0 1.1 1.2:failed", "Released False UpgradeFailed"), 70)], ["1.1"]),
    ],
)
def test_what_a_leader_has_passed(checks, expected):
    assert passed(after(*checks)) == expected


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (release("1.0 1.1:failed", "Released False UpgradeFailed"), runs.UPGRADE_FAILED),
        (release("1.0", "Released False UpgradeFailed", **FAILED), runs.UPGRADE_FAILED),
        (
            release("1.0 1.1:failed 1.0", "Released False VerificationFailed", **FAILED),
            runs.TURNED_DEGRADED,
        ),
        (release("1.0 1.1 1.0", "TestSuccess False TestFailed", **FAILED), runs.TEST_FAILED),
        (release("1.0 1.1:failed", *UNFINISHED, **FAILED), ""),
        (release("1.0", "Released False UpgradeFailed", lastAttemptedRevision="1.1"), ""),
    ],
)
def test_why_a_version_has_failed(given, why):
    known = after((given, 0))
    found = known.find(chart("1.1"))
    assert (found.failed if found else "") == why
    assert after((given, 1), known=known) == known


def test_a_retry_of_a_failed_version_passes_only_once_it_is_verified():
    failed = release("1.0 1.1:failed 1.0", *ROLLED_BACK, "Released False UpgradeFailed", **FAILED)
    again = "1.0 1.1:failed 1.0 1.1"
    known = after((failed, 0), (release(again, *GOOD, "Verified Unknown Verifying"), 100))
    assert (passed(known), known.next_check(failed, {SOAK})) == ([], at(601))
    reinstalled = release("1.1", *GOOD)
    assert passed(after((reinstalled, 600), known=known)) == []
    verified = release(again, *GOOD, "Verified True VerificationSucceeded")
    assert passed(after((verified, 601), known=known)) == ["1.1"]


def test_the_record_changes_only_when_a_soak_ends():
    first = after((SOAKED[0], 1))
    assert (after((SOAKED[0], 59), known=first), first.next_check(SOAKED[0], {SOAK})) == (
        first,
        at(61),
    )
    soaked = after(SOAKED, known=first)
    assert (after((SOAKED[0], 9999), known=soaked), soaked.next_check(SOAKED[0], {SOAK})) == (
        soaked,
        None,
    )


def test_the_time_up_to_the_next_upgrade_counts():
    first, moved = after((SOAKED[0], 1)), release("1.0 1.1 1.2", *GOOD, since=7300)
    known = runs.updated(
        first, moved, chart("1.2"), {SOAK}, checked_at=at(7301), healthy_until=at(7201)
    )
    assert known.find(chart("1.1")).seconds == 7200


@pytest.mark.parametrize(
    ("healthy", "seconds", "status"),
    [
        ("True Healthy", 600, "Unknown"),
        ("True Healthy", 601, "True"),
        ("False Progressing", 601, "True"),
        ("Unknown AssessmentFailed", 9999, "Unknown"),
        ("False Degraded", 1, "False"),
        ("False Degraded", 9999, "False"),
    ],
)
def test_only_a_check_ends_a_verification(healthy, seconds, status):
    given = release("1.0 1.1", f"Healthy {healthy}", "Verified Unknown Verifying")
    checked = verification.after_check(given, at(seconds))
    assert conditions.find(checked.status.conditions, "Verified").status == status
    assert verification.carried_over(given, checked).status == checked.status


@pytest.mark.parametrize("stored", [{}, {"status": "failed", "digest": "marked before a crash"}])
@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_a_failed_verification_fails_the_revision(stored, version):
    given = release("1.0 1.1", "Verified False VerificationFailed", storageNamespace="apps")
    seen = Observation(given.status.history[0].replace(**stored))
    planned = plan.decide(given, Desired("demo", version, ""), plan.Stored(seen))
    assert (planned.step, planned.outdated) == (Step.FAIL, version != "1.1")


@pytest.mark.parametrize(
    ("before", "unrecorded", "covers"),
    [
        (release("1.0 1.1", "Verified True VerificationSucceeded"), False, "Revision 3 "),
        (release("1.0 1.1"), False, "Revision 3 "),
        (
            verification.opened(release("1.0 1.1"), release("1.0"), None, unrecorded=False),
            False,
            "Revisions 2 to 3 ",
        ),
        (release("1.0", lastAttemptedReleaseAction="upgrade"), True, "Revisions 2 to 3 "),
        (release("", lastAttemptedReleaseAction="install"), True, "Revision 3 "),
    ],
)
def test_an_unverified_revision_of_the_chart_shares_the_result(before, unrecorded, covers):
    replaced, now = (
        release("1.0 1.1").status.history[0],
        release("1.0 1.1 1.1", "Healthy False Degraded"),
    )
    opened = verification.opened(now, before, replaced, unrecorded=unrecorded)
    assert verification.cause(verification.after_check(opened, at(0))).startswith(covers)


def test_pods_from_before_an_upgrade_that_does_not_wait_do_not_fail_it():
    def checked(given, healthy, moment):
        given = transitions.marked(given, "Healthy", "False", healthy, "")
        return verification.after_check(given, moment)

    spec = DEGRADED.spec.replace(upgrade=DEGRADED.spec.upgrade.replace(disable_wait=True))
    opened = verification.opened(DEGRADED.replace(spec=spec), DEGRADED, None, unrecorded=False)
    end, now = verification.ends_at(opened), datetime.now(UTC)
    assert verification.is_open(checked(opened, "Degraded", now))
    assert verification.has_failed(checked(opened, "Degraded", end))
    assert verification.has_failed(checked(checked(opened, "Progressing", now), "Degraded", now))


@pytest.mark.parametrize(
    ("revisions", "wanted", "no_move", "first"),
    [
        ("", "1.0", False, True),
        ("1.0", "1.0", True, False),
        ("1.0", "1.1", False, False),
        ("1.0 1.1", "1.0", False, False),
        ("1.0 1.1:failed", "1.0", True, False),
        ("1.0 1.1:failed", "1.2", False, False),
        ("1.0 1.0:uninstalled", "1.1", False, False),
        ("1.0:failed 1.1:failed", "1.2", False, True),
    ],
)
def test_what_needs_no_leader(revisions, wanted, no_move, first):
    given = release(revisions)
    running = choice.current(given, None)
    assert choice.is_no_move(given, chart(wanted), running) == no_move
    assert choice.is_first_install(given, running) == first


@pytest.mark.parametrize(
    ("outcome", "status", "overridden"),
    [
        (None, {}, True),
        ("Failed", FAILED, True),
        ("Succeeded", {"lastAttemptedRevision": "1.1"}, False),
    ],
)
def test_a_sync_overrides_the_leaders_once(outcome, status, overridden):
    given = release("1.0", **status)
    id_ = requests.DesiredChange(given, "1.1", "").id
    request = requests.Request(id="1", operation="sync", change=id_, accepted=True, outcome=outcome)
    metadata = given.metadata.replace(annotations={requests.REQUEST: request.text()})
    change = requests.DesiredChange(given.replace(metadata=metadata), "1.1", "")
    assert choice.is_overridden(change) == overridden
