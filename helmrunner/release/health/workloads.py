"""The health of a workload by its Pods.

A workload's own status is enough for an action's wait, which has a timeout. But it does not show
Pods that fail after a rollout has finished, or under a strategy that has no rollout.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from helmrunner.api.resources import Object
from helmrunner.release.health import kstatus, pods
from helmrunner.release.health.kstatus import field
from helmrunner.release.health.levels import HealthStatus, ObjectHealth
from helmrunner.release.objects.manifest import ObjectId

_COUNT_READY_PODS = {
    ("", "ReplicationController"),
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
}


def depends_on_pods(workload: Object, own: ObjectHealth) -> bool:
    """Whether the Pods must be read. They need not if the workload's status shows all ready."""
    if field(workload, "metadata", "deletionTimestamp"):
        return False
    ready, desired = _readiness(workload)
    unhealthy = own[0] in (HealthStatus.PROGRESSING, HealthStatus.DEGRADED)
    return unhealthy or ready < desired or bool(field(workload, "status", "active"))


def health_of(
    workload: Object, own: ObjectHealth, own_pods: Sequence[Object], *, now: datetime
) -> ObjectHealth:
    """Adds the Pods' problems to the workload's `own` health. `own_pods` are newest first."""
    status, message = own
    if cause := _cause(workload, own_pods, now):
        degraded = HealthStatus.DEGRADED
        return degraded, f"{message}; {cause}" if status is degraded else cause
    id_, (ready, desired) = ObjectId.of(workload), _readiness(workload)
    counts_pods = (id_.group, id_.kind) in _COUNT_READY_PODS
    if status is HealthStatus.HEALTHY and counts_pods and ready < desired:
        return HealthStatus.PROGRESSING, f"{ready} of {desired} Pods are ready"
    return own


def review_at(workload: Object, own_pods: Sequence[Object], *, now: datetime) -> datetime | None:
    """When the health may change though no object does."""
    timeout = _ready_timeout(workload)
    times = (pods.review_at(pod, now=now, timeout=timeout) for pod in _counted(own_pods))
    return min(filter(None, times), default=None)


def cannot_create_pods(workload: Object) -> str | None:
    refused = kstatus.condition(workload, "ReplicaFailure")
    if refused.get("status") != "True" or refused.get("reason") == "FailedDelete":
        return None
    return f"cannot create Pods: {refused.get('message') or refused.get('reason')}"


def _cause(workload: Object, own_pods: Sequence[Object], now: datetime) -> str | None:
    # Pods are sorted by name, so that the same state is always worded the same.
    for pod in sorted(_counted(own_pods), key=lambda pod: pod["metadata"]["name"]):
        if why := pods.why_degraded(pod, now=now, timeout=_ready_timeout(workload)):
            return f"Pod {pod['metadata']['name']}: {why}"
    return cannot_create_pods(workload)


def _counted(own_pods: Sequence[Object]) -> list[Object]:
    """Drops terminating Pods, and failed ones that a newer Pod has replaced."""
    staying = [pod for pod in own_pods if not field(pod, "metadata", "deletionTimestamp")]
    return staying[:1] + [pod for pod in staying[1:] if field(pod, "status", "phase") != "Failed"]


def _readiness(workload: Object) -> tuple[int, int]:
    """How many Pods are ready, and how many there are or should be."""
    ready = max(_count(workload, "status", name) for name in ("readyReplicas", "numberReady"))
    desired = max(_count(workload, "status", n) for n in ("replicas", "desiredNumberScheduled"))
    return ready, max(desired, _count(workload, "spec", "replicas"))


def _ready_timeout(workload: Object) -> timedelta:
    seconds = min(_count(workload, "spec", "progressDeadlineSeconds"), 2**31)
    return timedelta(seconds=seconds) if seconds > 0 else pods.READY_TIMEOUT


def _count(workload: Object, *path: str) -> int:
    value = field(workload, *path)
    return value if isinstance(value, int) else 0
