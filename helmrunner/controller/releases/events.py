"""The events that the controller sends about a HelmRelease."""

from helmrunner.api.resources import HELM_RELEASE
from helmrunner.api.status import Snapshot
from helmrunner.release.state import Desired


def annotations(about: Desired | Snapshot) -> dict[str, str]:
    """The event annotations that Flux's notification-controller reads."""
    known = {
        "revision": about.chart_version,
        "token": about.values_digest if isinstance(about, Desired) else about.config_digest,
        "app-version": about.app_version,
        "oci-digest": about.oci_digest,
    }
    return {f"{HELM_RELEASE.group}/{name}": value for name, value in known.items() if value}
