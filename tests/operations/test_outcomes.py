import pytest

from helmrunner.api import meta
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations import outcomes
from helmrunner.operations.write import audit

READY = ("Ready", "True", "UpgradeSucceeded", 2)
FAILED = ("Ready", "False", "UpgradeFailed", 2)
RETRYING = ("Reconciling", "True", "ProgressingWithRetry", 2)
HELD = ("Synced", "False", "Held", 2)
ONE_FAILURE = {"lastAttemptedReleaseAction": "upgrade", "failures": 1, "upgradeFailures": 1}


def release(*said, retries=0, annotations=None, **status):
    conditions = [
        {"type": type_, "status": value, "reason": reason, "observedGeneration": generation}
        for type_, value, reason, generation in said
    ]
    return HelmRelease.parse(
        {
            "metadata": {"generation": 2, "annotations": annotations or {}},
            "spec": {"interval": "1h", "upgrade": {"remediation": {"retries": retries}}},
            "status": {"observedGeneration": 2, "conditions": conditions, **status},
        }
    )


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (release(READY), "ready"),
        (release(READY, observedGeneration=1), None),
        (release(("Ready", "True", "InstallSucceeded", 1)), None),
        (release(READY, annotations={meta.REQUESTED_AT: "now"}), None),
        (release(READY, ("Reconciling", "True", "Progressing", 2)), None),
        (release(FAILED, ("Reconciling", "True", "Progressing", 2)), None),
        (release(("Stalled", "True", "RetriesExceeded", 1), observedGeneration=1), None),
        (release(FAILED, ("Stalled", "True", "RetriesExceeded", 2)), "failed"),
        (release(FAILED, RETRYING, retries=1, **ONE_FAILURE), None),
        (release(FAILED, RETRYING, retries=-1, **ONE_FAILURE), "failed"),
        (release(FAILED, RETRYING, retries=1, **ONE_FAILURE | {"upgradeFailures": 0}), "failed"),
        (release(READY, HELD), "held"),
        (release(FAILED, HELD), "failed"),
    ],
)
def test_only_a_settled_status_of_the_newest_spec_is_an_outcome(given, kind):
    outcome = outcomes.of_spec(given)
    assert (outcome and outcome.kind) == kind


async def test_lacking_the_right_to_write_events_only_warns(kube, namespace):
    stranger = kube.impersonating("stranger")
    web = HelmRelease.parse({"metadata": {"namespace": namespace, "name": "web"}})
    assert await audit.who(stranger) == "stranger"
    assert "forbidden" in await audit.record(stranger, web, "Suspended", "suspended")
