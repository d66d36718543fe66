"""A change that the controller is keeping back."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import conditions, requests


def waiting_change(release: HelmRelease) -> str:
    """Its id and what it waits for, an approval or a window. Empty if there is none."""
    synced = conditions.find(release.status.conditions, "Synced")
    if synced is None or synced.observed_generation != release.metadata.generation:
        return ""
    waits = synced.reason in (requests.AWAITING_APPROVAL, requests.OUTSIDE_WINDOW)
    return synced.message if waits else ""
