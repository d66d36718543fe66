"""The health of a live object, from its own status and, if that is not enough, its Pods."""

from dataclasses import dataclass
from datetime import UTC, datetime

from helmrunner.api.resources import Object
from helmrunner.compare import pods
from helmrunner.helm.wait import health_checks
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.health import HealthChecks, levels, workloads
from helmrunner.release.health.levels import HealthStatus
from helmrunner.release.health.pods import review_at
from helmrunner.release.objects.manifest import ObjectId


@dataclass(frozen=True, slots=True)
class Unsettled:
    """What can change an object's health while the object stays the same."""

    pod_selector: str = ""
    review_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class LiveHealth:
    status: HealthStatus
    message: str
    """The message, not masked."""
    unsettled: Unsettled | None = None


async def read(kube: KubeClient, live: Object, checks: HealthChecks) -> LiveHealth:
    """Reads the health. Pods are listed only if some are not ready. Raises `KubeError`."""
    id_, now = ObjectId.of(live), datetime.now(UTC)
    found = await health_checks.compute(live, checks, now=now)
    own = levels.refined(live, found, checks, now=now)
    if checks.find(id_):
        return LiveHealth(*own)
    if (id_.group, id_.kind) == ("", "Pod"):
        due = review_at(live, now=now)
        return LiveHealth(*own, Unsettled(review_at=due) if due else None)
    if not (workloads.depends_on_pods(live, own) and (labels := pods.current_selector(live))):
        return LiveHealth(*own)
    try:
        owned = await pods.current_pods_of(kube, live)
    except errors.KubeError as error:
        if error.transient:
            raise
        # A release's identity need not have the right to list Pods.
        return LiveHealth(*workloads.health_of(live, own, [], now=now))
    unsettled = Unsettled(labels, workloads.review_at(live, owned, now=now))
    return LiveHealth(*workloads.health_of(live, own, owned, now=now), unsettled)
