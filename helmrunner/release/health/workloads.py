"""The health of a workload by its Pods.

Its own status is enough for a wait, which has a timeout. It says nothing of Pods that fail after
a rollout has finished, or under a strategy that has no rollout.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from helmrunner.api.resources import Object
from helmrunner.release.health import kstatus
from helmrunner.release.health import pods as health_pods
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
    """False where its own status shows that no Pod is in trouble, so that none need be read."""
    if field(workload, "metadata", "deletionTimestamp"):
        return False
    ready, wanted = _readiness(workload)
    unsettled = own[0] in (HealthStatus.PROGRESSING, HealthStatus.DEGRADED)
    return unsettled or ready < wanted or bool(field(workload, "status", "active"))


def health_of(
    workload: Object, own: ObjectHealth, pods: Sequence[Object], *, now: datetime
) -> ObjectHealth:
    """`own` is the verdict on the workload alone. `pods` are newest first."""
    status, message = own
    if cause := _cause(workload, pods, now):
        return (
            HealthStatus.DEGRADED,
            f"{message}; {cause}" if status is HealthStatus.DEGRADED else cause,
        )
    id_, (ready, wanted) = ObjectId.of(workload), _readiness(workload)
    if (
        status is HealthStatus.HEALTHY
        and ready < wanted
        and (id_.group, id_.kind) in _COUNT_READY_PODS
    ):
        return HealthStatus.PROGRESSING, f"{ready} of {wanted} Pods are ready"
    return own


def review_at(workload: Object, pods: Sequence[Object], *, now: datetime) -> datetime | None:
    """When the verdict may change though no object does."""
    patience = _patience(workload)
    times = (health_pods.review_at(pod, now=now, patience=patience) for pod in _counted(pods))
    return min(filter(None, times), default=None)


def cannot_create_pods(workload: Object) -> str | None:
    refused = kstatus.condition(workload, "ReplicaFailure")
    if refused.get("status") != "True" or refused.get("reason") == "FailedDelete":
        return None
    return f"cannot create Pods: {refused.get('message') or refused.get('reason')}"


def _cause(workload: Object, pods: Sequence[Object], now: datetime) -> str | None:
    # By name, so that the same state is always worded the same.
    for pod in sorted(_counted(pods), key=lambda pod: pod["metadata"]["name"]):
        if why := health_pods.fault(pod, now=now, patience=_patience(workload)):
            return f"Pod {pod['metadata']['name']}: {why}"
    return cannot_create_pods(workload)


def _counted(pods: Sequence[Object]) -> list[Object]:
    """Without Pods that are leaving, and without failed ones that a newer Pod has replaced."""
    staying = [pod for pod in pods if not field(pod, "metadata", "deletionTimestamp")]
    return staying[:1] + [pod for pod in staying[1:] if field(pod, "status", "phase") != "Failed"]


def _readiness(workload: Object) -> tuple[int, int]:
    """How many Pods are ready, and how many there are or should be."""
    ready = max(_count(workload, "status", name) for name in ("readyReplicas", "numberReady"))
    wanted = max(_count(workload, "status", n) for n in ("replicas", "desiredNumberScheduled"))
    return ready, max(wanted, _count(workload, "spec", "replicas"))


def _patience(workload: Object) -> timedelta:
    seconds = min(_count(workload, "spec", "progressDeadlineSeconds"), 2**31)
    return timedelta(seconds=seconds) if seconds > 0 else health_pods.PATIENCE


def _count(workload: Object, *path: str) -> int:
    value = field(workload, *path)
    return value if isinstance(value, int) else 0
