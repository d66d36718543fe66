"""What is wrong with a Pod, and whether that makes it degraded."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from helmrunner.api.resources import Object
from helmrunner.release import health
from helmrunner.release.health import HealthChecks, Status
from helmrunner.release.health.kstatus import condition, field, is_true

READY_TIMEOUT = timedelta(minutes=10)
"""How long a Pod may take to turn ready: a Deployment's default progress deadline."""

_STABLE_RUN = timedelta(minutes=10)
"""A kubelet forgets a container's earlier crashes after a run of this length."""
_SCHEDULING_RECHECK = timedelta(seconds=5)
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_STARTING = ("ContainerCreating", "PodInitializing")


def is_healthy(pod: Object) -> bool:
    return is_true(pod, "Ready") or field(pod, "status", "phase") == "Succeeded"


def why_degraded(
    pod: Object, *, now: datetime | None = None, timeout: timedelta = READY_TIMEOUT
) -> str | None:
    """Why a Pod is degraded. None for one that is healthy, or may yet turn ready."""
    if is_healthy(pod):
        return None
    found = health.compute(pod, HealthChecks(), now=now)
    if found.status is Status.FAILED or field(pod, "status", "phase") == "Failed":
        return trouble(pod) or found.message
    for role, spec, status in _containers(pod):
        if _is_crashing(pod, status):
            last = field(status, "lastState", "terminated") or {}
            why = _not_running(spec, status) or f"keeps restarting: it {_exit(last)}"
            return f"{role} {spec['name']} {why}"
    if not _runs_once(pod) and _has_lost_readiness(pod):
        return trouble(pod) or "it is no longer ready"
    overdue_at = _overdue_at(pod, timeout)
    if now and overdue_at and now >= overdue_at:
        late = f"it has not been ready for {timeout.total_seconds():.0f}s"
        return ": ".join(filter(None, (late, trouble(pod))))
    return None


def review_at(pod: Object, *, now: datetime, timeout: timedelta = READY_TIMEOUT) -> datetime | None:
    """When a Pod may become degraded without any change to it."""
    if is_healthy(pod) or why_degraded(pod, now=now, timeout=timeout):
        return None
    if condition(pod, "PodScheduled").get("reason") == "Unschedulable":
        return now + _SCHEDULING_RECHECK
    return _overdue_at(pod, timeout)


def trouble(pod: Object) -> str | None:
    """Why a Pod does not run or is not ready. None for one that is healthy, or only starting."""
    status = pod.get("status") or {}
    if status.get("phase") == "Succeeded":
        return None
    if status.get("phase") == "Failed" and status.get("reason"):
        return _with_message(status["reason"], status)
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return _with_message(scheduled.get("reason") or "Unschedulable", scheduled)
    if found := _container_trouble(pod):
        return found[1]
    return _with_message("it has failed", status) if status.get("phase") == "Failed" else None


def container_at_fault(pod: Object) -> Object | None:
    """The status of the container that `trouble` describes."""
    found = _container_trouble(pod)
    return found[0] if found else None


def _is_crashing(pod: Object, status: Object) -> bool:
    """Whether a container cannot start, or is at any point of a crash loop."""
    if waiting := field(status, "state", "waiting"):
        return waiting.get("reason") not in (None, "", *_STARTING)
    if ended := field(status, "state", "terminated"):
        return bool(ended.get("exitCode")) and field(pod, "spec", "restartPolicy") != "Never"
    last = field(status, "lastState", "terminated") or {}
    began, finished = _time(last.get("startedAt")), _time(last.get("finishedAt"))
    brief = bool(began and finished and finished - began < _STABLE_RUN)
    return brief and not status.get("ready") and status.get("restartCount", 0) > 1


def _has_lost_readiness(pod: Object) -> bool:
    """Whether a Pod was ready once: its Ready turned false after its containers had started."""
    since = _time(condition(pod, "Ready").get("lastTransitionTime"))
    statuses = field(pod, "status", "containerStatuses") or []
    starts = [_time(field(each, "state", "running", "startedAt")) for each in statuses]
    return bool(since and starts) and all(start and since and start < since for start in starts)


def _overdue_at(pod: Object, timeout: timedelta) -> datetime | None:
    """When a Pod will have been unready for too long. A Job's running Pod has no limit."""
    runs = any(field(status, "state", "running") for _, _, status in _containers(pod))
    if runs and _runs_once(pod) and not _container_trouble(pod):
        return None
    changed = condition(pod, "Ready").get("lastTransitionTime")
    since = _time(changed or field(pod, "metadata", "creationTimestamp"))
    return since + timeout if since else None


def _runs_once(pod: Object) -> bool:
    return field(pod, "spec", "restartPolicy") in ("Never", "OnFailure")


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _containers(pod: Object) -> Iterator[tuple[str, Object, Object]]:
    """The role, spec and status of each container, init containers first."""
    for role, key in (("init container", "initContainer"), ("container", "container")):
        specs = {spec["name"]: spec for spec in field(pod, "spec", f"{key}s") or []}
        for status in field(pod, "status", f"{key}Statuses") or []:
            yield role, specs.get(status["name"], {"name": status["name"]}), status


def _container_trouble(pod: Object) -> tuple[Object, str] | None:
    # A probe often fails only because another container does not run.
    for check in (_not_running, _failing_probe):
        for role, spec, status in _containers(pod):
            if why := check(spec, status):
                return status, f"{role} {spec['name']} {why}"
    return None


def _not_running(spec: Object, status: Object) -> str | None:
    if ended := field(status, "state", "terminated"):
        return _exit(ended) if ended.get("exitCode") else None
    waiting = field(status, "state", "waiting") or {}
    reason = waiting.get("reason")
    if reason in _PULL_FAILURES:
        return f"cannot pull image {spec.get('image')} ({reason})"
    if reason == "CrashLoopBackOff":
        last = field(status, "lastState", "terminated")
        return f"is in {reason}" + (f": it {_exit(last)}" if last else "")
    if reason and reason not in _STARTING:
        return _with_message(f"cannot start: {reason}", waiting)
    return None


def _failing_probe(spec: Object, status: Object) -> str | None:
    if status.get("ready") or "running" not in (status.get("state") or {}):
        return None
    last = field(status, "lastState", "terminated")
    before = f"; its last run {_exit(last)}" if last else ""
    if spec.get("startupProbe") and not status.get("started"):
        return f"has not passed its startup probe{before}"
    if spec.get("readinessProbe"):
        return f"is not passing its readiness probe{before}"
    return None


def _exit(ended: Object) -> str:
    reason, code = ended.get("reason"), ended.get("exitCode")
    if reason == "OOMKilled":
        return f"ran out of memory (OOMKilled, exit code {code})"
    if reason in (None, "", "Error", "Completed"):
        return f"exited with code {code}"
    return _with_message(f"exited with code {code} ({reason})", ended)


def _with_message(text: str, source: Object) -> str:
    return f"{text}: {source['message']}" if source.get("message") else text
