"""Which Helm release a HelmRelease stands for."""

from dataclasses import dataclass

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import history


@dataclass(frozen=True)
class Target:
    name: str
    namespace: str
    storage_namespace: str

    @classmethod
    def desired(cls, release: HelmRelease) -> "Target":
        return cls(release.release_name, release.target_namespace, release.storage_namespace)

    @classmethod
    def current(cls, release: HelmRelease) -> "Target | None":
        """Where the status says that the release is."""
        status = release.status
        if not status.history or not status.storage_namespace:
            return None
        latest = history.ordered(status.history)[0]
        return cls(latest.name, latest.namespace, status.storage_namespace)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def change_of(release: HelmRelease, chart_name: str) -> str | None:
    """What has changed such that the old release must go before the new one is installed."""
    current, desired = Target.current(release), Target.desired(release)
    if current is None:
        return None
    if current.storage_namespace != desired.storage_namespace:
        return "storage namespace"
    if current.namespace != desired.namespace:
        return "release namespace"
    if current.name != desired.name:
        return "release name"
    latest, *older = history.ordered(release.status.history)
    # A release that was adopted under another chart's name may have been rolled back to that.
    if latest.action == "rollback" and older and older[0].chart_name == chart_name:
        return None
    in_place = release.spec.upgrade.chart_name_change_strategy == "InPlaceUpdate"
    return "chart name" if latest.chart_name != chart_name and not in_place else None
