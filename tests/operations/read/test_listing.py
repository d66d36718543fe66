import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.operations.read import listing


@pytest.mark.parametrize(
    ("said", "generation", "suspend", "state", "matching"),
    [
        ([], 1, False, "Progressing", "not-ready"),
        ([("Ready", "True", "InstallSucceeded")], 1, False, "Ready", "ready"),
        ([("Ready", "True", "InstallSucceeded")], 2, False, "Progressing", "notready"),
        ([("Ready", "True", "InstallSucceeded")], 2, True, "Suspended", "failed,Suspended"),
        ([("Ready", "False", "DependencyNotReady")], 1, False, "Progressing", "progressing"),
        ([("Ready", "False", "AwaitingApproval")], 1, False, "Progressing", "progressing"),
        ([("Ready", "True", "X"), ("Synced", "False", "OutsideWindow")], 1, False, "Ready", "held"),
        ([("Ready", "False", "UpgradeFailed")], 1, False, "Failed", "failed"),
        ([("Stalled", "True", "RetriesExceeded")], 1, False, "Stalled", "failed"),
        ([("Ready", "True", "X"), ("Healthy", "False", "Degraded")], 1, False, "Ready", "degraded"),
    ],
)
def test_states_and_filters(said, generation, suspend, state, matching):
    conditions = [
        {
            "type": type_,
            "status": status,
            "reason": reason,
            "message": "why",
            "observedGeneration": 1,
        }
        for type_, status, reason in said
    ]
    release = {
        "metadata": {"generation": generation},
        "spec": {"interval": "1h", "suspend": suspend},
        "status": {"conditions": conditions},
    }
    summary = listing.summarize(HelmRelease.parse(release))
    assert summary.state == state
    assert summary.matches(listing.read_filters([matching]))
    assert summary.matches(listing.read_filters(["ready"])) == (state == "Ready")


def test_an_unknown_filter_lists_the_known_ones():
    with pytest.raises(listing.LookupFailed, match=r"'faild' is not a status.*Failed"):
        listing.read_filters(["ready,faild"])
