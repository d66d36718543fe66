"""The sync and health statuses that objects and releases report."""

import enum
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from fnmatch import fnmatchcase

from helmrunner.api.resources import Object
from helmrunner.release import health
from helmrunner.release.health import Health, HealthChecks, Status, kstatus, pods
from helmrunner.release.health.kstatus import field
from helmrunner.release.objects.manifest import ObjectId


class SyncStatus(enum.StrEnum):
    """From best to worst."""

    SYNCED = "Synced"
    UNKNOWN = "Unknown"
    OUT_OF_SYNC = "OutOfSync"


class HealthStatus(enum.StrEnum):
    """From best to worst. Known failures rank as worse than Unknown, so that it hides none."""

    HEALTHY = "Healthy"
    SUSPENDED = "Suspended"
    PROGRESSING = "Progressing"
    UNKNOWN = "Unknown"
    MISSING = "Missing"
    DEGRADED = "Degraded"


ObjectHealth = tuple[HealthStatus, str]

_BY_STATUS = {
    Status.CURRENT: HealthStatus.HEALTHY,
    Status.IN_PROGRESS: HealthStatus.PROGRESSING,
    Status.TERMINATING: HealthStatus.PROGRESSING,
    Status.FAILED: HealthStatus.DEGRADED,
}
_KIND_PATTERN = re.compile(r"[A-Za-z*][A-Za-z0-9*-]*(\.[a-z0-9*.-]*)?")


def worst_sync(statuses: Iterable[SyncStatus]) -> SyncStatus:
    return max(statuses, key=list(SyncStatus).index, default=SyncStatus.SYNCED)


def worst_health(statuses: Iterable[HealthStatus]) -> HealthStatus:
    return max(statuses, key=list(HealthStatus).index, default=HealthStatus.HEALTHY)


def kind_patterns(arguments: Iterable[str] | None) -> tuple[str, ...]:
    """Parses `--exclude-kinds`, whose arguments are lists with commas. Raises ValueError."""
    patterns = tuple(filter(None, map(str.strip, ",".join(arguments or ()).split(","))))
    for pattern in patterns:
        if not _KIND_PATTERN.fullmatch(pattern):
            advice = "write Kind or Kind.group, as in Job.batch"
            raise ValueError(f"{pattern!r} is not a kind: {advice}")
    return patterns


def is_excluded(id_: ObjectId, patterns: Iterable[str]) -> bool:
    """A pattern is `Kind`, in any group, or `Kind.group`. `*` stands for any text."""
    for pattern in patterns:
        kind, dot, group = pattern.lower().partition(".")
        if fnmatchcase(id_.kind.lower(), kind) and (not dot or fnmatchcase(id_.group, group)):
            return True
    return False


def health_of(live: Object, checks: HealthChecks, *, now: datetime | None = None) -> ObjectHealth:
    """The health to report, which is stricter than an action's wait.

    The message may quote the object's status.
    """
    return refined(live, health.compute(live, checks, now=now), checks, now=now)


def refined(
    live: Object, found: Health, checks: HealthChecks, *, now: datetime | None = None
) -> ObjectHealth:
    """As `health_of`, given what `health.compute` has `found`. It evaluates no expression."""
    id_ = ObjectId.of(live)
    kind = id_.group, id_.kind
    if field(live, "metadata", "deletionTimestamp"):
        return HealthStatus.PROGRESSING, "it is being deleted"
    if checks.find(id_) is None:
        if kind == ("", "Pod") and (why := pods.why_degraded(live, now=now)):
            return HealthStatus.DEGRADED, why
        if found.status is not Status.FAILED and (special := _BY_KIND.get(kind, _suspended)(live)):
            return special
    return _BY_STATUS[found.status], found.message


def _suspended(obj: Object) -> ObjectHealth | None:
    if field(obj, "spec", "suspend") is True:
        return HealthStatus.SUSPENDED, "it is suspended"
    if field(obj, "spec", "paused") is True:
        return HealthStatus.SUSPENDED, "it is paused"
    return None


def _claim(obj: Object) -> ObjectHealth | None:
    lost = field(obj, "status", "phase") == "Lost"
    return (HealthStatus.DEGRADED, "its volume is lost") if lost else None


def _service(obj: Object) -> ObjectHealth | None:
    balanced = field(obj, "spec", "type") == "LoadBalancer"
    if balanced and not field(obj, "status", "loadBalancer", "ingress"):
        return HealthStatus.PROGRESSING, "its load balancer has no address"
    return None


def _autoscaler(obj: Object) -> ObjectHealth | None:
    for each in kstatus.conditions(obj):
        reason = str(each.get("reason"))
        if each.get("status") == "False" and reason.startswith(("Failed", "Invalid")):
            return HealthStatus.DEGRADED, reason
    return None


def _api_service(obj: Object) -> ObjectHealth | None:
    why = str(kstatus.condition(obj, "Available").get("reason") or "it is not available")
    return None if kstatus.is_true(obj, "Available") else (HealthStatus.PROGRESSING, why)


_BY_KIND: dict[tuple[str, str], Callable[[Object], ObjectHealth | None]] = {
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiregistration.k8s.io", "APIService"): _api_service,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
}
