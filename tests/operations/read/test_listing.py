import pytest

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read import blocker, listing, states
from helmrunner.release import requests

READY = "Ready True InstallSucceeded"
FAILED = "Ready False UpgradeFailed"
DEGRADED = "Healthy False Degraded"
BLOCKED = "Ready False DependencyNotReady"
TIMEOUT = (
    "Helm upgrade failed for release a/b with chart c@1: timeout\nDeployment/b: Pod b-1: no image"
)


def release(*said, marks="", **spec):
    """Each of `said` is a type, a status, a reason, and a message that defaults to the reason."""
    fields = ("type", "status", "reason", "message")
    conditions = [dict(zip(fields, each.split(" ", 3), strict=False)) for each in said]
    metadata = {"namespace": "a", "name": "b", "generation": 2 if "edited" in marks else 1}
    if "held" in marks:
        metadata["annotations"] = {requests.HOLD: "{}"}
    if "deleted" in marks:
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    stamped = [{"message": c["reason"], "observedGeneration": 1} | c for c in conditions]
    spec = {"interval": "1h", "suspend": "suspended" in marks} | spec
    return HelmRelease.parse(
        {"metadata": metadata, "spec": spec, "status": {"conditions": stamped}}
    )


@pytest.mark.parametrize(
    ("said", "marks", "state", "shown", "cause", "filters"),
    [
        ([], "", "Progressing", "Progressing", states.UNSEEN, "Progressing NotReady"),
        ([READY], "", "Ready", "Ready", "", "Ready"),
        ([READY], "edited", "Progressing", "Progressing", states.UNSEEN, "Progressing NotReady"),
        ([READY], "edited suspended", "Suspended", "Suspended", "", "Suspended NotReady"),
        ([READY], "held", "Ready", "Held", "", "Held"),
        ([READY, "Healthy True Suspended"], "", "Ready", "Ready", "", "Ready"),
        (
            [READY, "Healthy False Progressing"],
            "",
            "Ready",
            "Progressing",
            "Progressing",
            "Progressing",
        ),
        ([READY, "Synced False OutOfSync x"], "", "Ready", "OutOfSync", "x", "OutOfSync"),
        (
            [READY, "Synced False OutsideWindow x"],
            "",
            "Ready",
            "Waiting",
            "x",
            "Waiting Progressing Held OutOfSync",
        ),
        ([READY, DEGRADED], "", "Ready", "Degraded", "Degraded", "Degraded Failing NotReady"),
        (
            [READY, "Healthy False Missing x", "Synced False OutOfSync"],
            "held",
            "Ready",
            "Missing Held",
            "x",
            "Missing Failing NotReady Held OutOfSync",
        ),
        (
            [READY, DEGRADED],
            "edited suspended",
            "Suspended",
            "Degraded Suspended",
            "Degraded",
            "Degraded Failing NotReady Suspended",
        ),
        (
            [FAILED],
            "edited suspended",
            "Suspended",
            "Failed Suspended",
            "UpgradeFailed",
            "Failed Failing NotReady Suspended",
        ),
        (
            [BLOCKED],
            "",
            "Progressing",
            "Waiting",
            "DependencyNotReady",
            "Waiting Progressing NotReady",
        ),
        (
            [BLOCKED, DEGRADED],
            "",
            "Progressing",
            "Degraded",
            "Degraded",
            "Degraded Failing Waiting NotReady",
        ),
        (
            ["Ready False AwaitingApproval x"],
            "",
            "Progressing",
            "Waiting",
            "x",
            "Waiting Progressing NotReady",
        ),
        (
            ["Ready Unknown Progressing waiting for:\nJob/x\nJob/y"],
            "",
            "Progressing",
            "Progressing",
            "waiting for: Job/x",
            "Progressing NotReady",
        ),
        (
            [FAILED, DEGRADED],
            "",
            "Failed",
            "Failed",
            "UpgradeFailed",
            "Failed Degraded Failing NotReady",
        ),
        (
            ["Stalled True RetriesExceeded"],
            "",
            "Stalled",
            "Stalled",
            "RetriesExceeded",
            "Stalled Failed Failing NotReady",
        ),
        (
            [
                "Ready False RollbackSucceeded",
                "Remediated True RollbackSucceeded",
                f"Released False UpgradeFailed {TIMEOUT}",
            ],
            "",
            "Failed",
            "Failed",
            "Helm upgrade failed for release a/b with chart c@1: no image; it was rolled back",
            "Failed Failing NotReady",
        ),
        (
            [FAILED, DEGRADED],
            "edited deleted",
            "Deleting",
            "Deleting",
            "",
            "Deleting Progressing NotReady",
        ),
        (
            ["Ready False DependantsRemain x"],
            "deleted",
            "Deleting",
            "Deleting",
            "x",
            "Deleting Progressing NotReady",
        ),
        (
            ["Ready False UninstallFailed x"],
            "deleted",
            "Deleting",
            "Failed Deleting",
            "it cannot be deleted: x",
            "Failed Failing Deleting NotReady",
        ),
    ],
)
def test_states_and_filters(said, marks, state, shown, cause, filters):
    summary = listing.summarize(release(*said, marks=marks))
    assert (summary.state, summary.cause) == (state, cause)
    assert [summary.status, *summary.qualifiers()] == shown.split()
    found = {word for word in listing.FILTERS if summary.matches(listing.read_filters([word]))}
    assert found == set(filters.split())


def test_filters_are_read_in_any_spelling():
    found = listing.read_filters(["not-ready,out of sync", " FAILED", "notready"])
    assert found == {"NotReady", "OutOfSync", "Failed"}


@pytest.mark.parametrize(
    ("spec", "chart", "source"),
    [
        ({"chartRef": {"kind": "OCIRepository", "name": "x"}}, "x", "OCIRepository/a/x"),
        (
            {
                "chart": {
                    "spec": {
                        "chart": "./charts/web/",
                        "sourceRef": {"kind": "GitRepository", "name": "x", "namespace": "flux"},
                    }
                }
            },
            "web",
            "GitRepository/flux/x",
        ),
    ],
)
def test_the_chart_and_source_are_known_before_an_install(spec, chart, source):
    summary = listing.summarize(release(**spec))
    assert (summary.chart, summary.wanted_chart, summary.source) == ("", chart, source)


@pytest.mark.parametrize(
    ("said", "name", "cycle"),
    [
        (f"{BLOCKED} dependency 'x/db' is not ready according to readyExpr eval", "x/db", ()),
        (f"{BLOCKED} unable to get 'x/db' dependency: not found", "x/db", ()),
        (
            f"{BLOCKED} dependency 'a/c' is not ready: dependency cycle a/b -> a/c -> a/b",
            "a/c",
            ("a/b", "a/c", "a/b"),
        ),
        ("Ready False InvalidCELExpression the readyExpr for dependency 'a/c' is bad", "a/c", ()),
        (
            "Synced False AwaitingApproval change 1 waits for that of its dependency a/c, or",
            "a/c",
            (),
        ),
        (f"{BLOCKED} dependency 'a/removed' is not ready", None, None),
        (f"{FAILED} the chart says: dependency 'a/c' is too old", None, None),
    ],
)
def test_the_blocker_is_the_one_that_the_controller_names(said, name, cycle):
    given = release(said, dependsOn=[{"name": "c"}, {"name": "db", "namespace": "x"}])
    found = blocker.of(given, listing.summarize(given))
    assert (found and found.name, found and found.cycle) == (name, cycle)


@pytest.mark.parametrize(
    ("message", "blames"),
    [
        ("HelmChart 'a/a-b' is not ready: no artifact available for Bucket 'a/x': 403", True),
        ("Bucket 'a/x' is not ready: 403", True),
        (f"Bucket 'a/x' is not ready: {reasons.SOURCE_BEING_FETCHED}", False),
        ("HelmChart 'a/a-b' is not ready: no Chart.yaml", False),
    ],
)
def test_only_a_source_that_fails_is_blamed(message, blames):
    assert states.blames_source(message, "Bucket/a/x") == blames


def test_an_unknown_filter_lists_the_known_ones():
    with pytest.raises(listing.LookupFailed, match=r"'faild' is not a status.*Failed"):
        listing.read_filters(["ready,faild"])
