"""The Pods that an object runs, and what is wrong with one."""

from collections.abc import Iterable

from helmrunner.api import resources
from helmrunner.api.resources import Object, Resource
from helmrunner.kube.client import KubeClient
from helmrunner.release.kstatus import condition, field
from helmrunner.release.manifest import ObjectId

REPLICA_SET = Resource("apps", "v1", "replicasets", "ReplicaSet")

_INTERMEDIARIES = {("apps", "Deployment"): REPLICA_SET, ("batch", "CronJob"): resources.JOB}
_RUN_PODS = {
    ("", "ReplicationController"),
    ("apps", "DaemonSet"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
}
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_STARTING = ("ContainerCreating", "PodInitializing")


async def pods_of(kube: KubeClient, owner: Object) -> list[Object]:
    """The Pods of a live object, newest first. A Pod is its own; most kinds cost no request."""
    if _kind(owner) == ("", "Pod"):
        return [owner]
    if not _is_workload(owner):
        return []
    parents = await intermediaries_of(kube, owner)
    if _kind(owner) in _INTERMEDIARIES and not parents:
        return []
    labels = selector(owner)
    if _kind(owner) == ("batch", "CronJob"):
        labels = f"controller-uid in ({','.join(job['metadata']['uid'] for job in parents)})"
    pods = await kube.list(resources.POD, owner["metadata"]["namespace"], labels=labels)
    return owned_by(pods, [owner, *parents])


async def intermediaries_of(kube: KubeClient, owner: Object) -> list[Object]:
    """A Deployment's ReplicaSets or a CronJob's Jobs, newest first."""
    resource = _INTERMEDIARIES.get(_kind(owner))
    if resource is None and _is_workload(owner) and _kind(owner) not in _RUN_PODS:
        resource = REPLICA_SET  # As a custom stand-in for a Deployment has them.
    if resource is None:
        return []
    found = await kube.list(resource, owner["metadata"]["namespace"], labels=selector(owner))
    return owned_by(found, [owner])


def owned_by(objects: Iterable[Object], owners: Iterable[Object]) -> list[Object]:
    """Newest first. A ReplicaSet that a rollback took up again counts as new."""
    uids = {owner["metadata"]["uid"] for owner in owners}
    owned = [
        each
        for each in objects
        if any(ref["uid"] in uids for ref in each["metadata"].get("ownerReferences") or [])
    ]
    return sorted(owned, key=_recency, reverse=True)


def selector(owner: Object) -> str:
    """`spec.selector` as a request takes it; empty if there is none."""
    given = field(owner, "spec", "selector")
    if not isinstance(given, dict):
        return ""
    labels = given if _kind(owner) == ("", "ReplicationController") else given.get("matchLabels")
    terms = [f"{key}={value}" for key, value in (labels or {}).items()]
    for each in given.get("matchExpressions") or []:
        key, operator = each.get("key"), each.get("operator", "")
        if operator in ("In", "NotIn"):
            terms.append(f"{key} {operator.lower()} ({','.join(each.get('values') or [])})")
        elif operator in ("Exists", "DoesNotExist"):
            terms.append(key if operator == "Exists" else f"!{key}")
    return ",".join(terms)


def trouble(pod: Object) -> str | None:
    """Why a Pod does not run or is not ready. None for one that is well, or only starting."""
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
    """The status of the container that `trouble` speaks of."""
    found = _container_trouble(pod)
    return found[0] if found else None


def _container_trouble(pod: Object) -> tuple[Object, str] | None:
    containers = [
        (role, spec, status)
        for role, key in (("init container", "initContainer"), ("container", "container"))
        for status in field(pod, "status", f"{key}Statuses") or []
        for spec in pod["spec"].get(f"{key}s") or []
        if spec["name"] == status["name"]
    ]
    # A probe often fails only because another container does not run.
    for judge in (_not_running, _failing_probe):
        for role, spec, status in containers:
            if why := judge(spec, status):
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


def _is_workload(obj: Object) -> bool:
    custom = field(obj, "spec", "template", "spec", "containers") and selector(obj)
    known = _kind(obj) in _RUN_PODS or _kind(obj) in _INTERMEDIARIES
    return bool((known or custom) and obj["metadata"].get("namespace"))


def _kind(obj: Object) -> tuple[str, str]:
    id_ = ObjectId.of(obj)
    return id_.group, id_.kind


def _recency(obj: Object) -> tuple[int, str, str]:
    metadata = obj["metadata"]
    revision = field(metadata, "annotations", "deployment.kubernetes.io/revision") or ""
    number = int(revision) if revision.isdecimal() else 0
    return number, metadata.get("creationTimestamp") or "", metadata["name"]
