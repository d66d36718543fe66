"""A change that the controller blocks until an approval or a window."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import conditions, holds


def waiting_change(release: HelmRelease) -> str:
    """The message that names the change and what it waits for. Empty if there is none."""
    synced = conditions.find(release.status.conditions, holds.SYNCED)
    if synced is None or synced.observed_generation != release.metadata.generation:
        return ""
    return synced.message if holds.has_pending_change(release) else ""
