"""The health of an object, with the same results as the Go library kstatus."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.release.objects.manifest import ObjectId

_SCHEDULING_GRACE = timedelta(seconds=15)
_NO_DEADLINE = 2**31 - 1


class Status(enum.StrEnum):
    CURRENT = "Current"
    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    TERMINATING = "Terminating"


@dataclass(frozen=True)
class Health:
    status: Status
    message: str = ""


_CURRENT = Health(Status.CURRENT)


def compute(obj: Object, *, now: datetime | None = None) -> Health:
    """The object's health. A Job is in progress until it ends.

    An unschedulable Pod fails after a grace period, or stays in progress without `now`.
    """
    if field(obj, "metadata", "deletionTimestamp"):
        return Health(Status.TERMINATING, "it is being deleted")
    if stale := unobserved(obj):
        return stale
    for each in conditions(obj):
        if _is_true_condition(each, "Reconciling"):
            return _waiting(_explain(each))
        if _is_true_condition(each, "Stalled"):
            if _is_behind(obj, each.get("observedGeneration")):
                return _waiting("its Stalled condition is of an earlier generation")
            return Health(Status.FAILED, _explain(each))
    id_ = ObjectId.of(obj)
    if (id_.group, id_.kind) == ("", "Pod"):
        return _pod(obj, now)
    if by_kind := _BY_KIND.get((id_.group, id_.kind)):
        return by_kind(obj)
    ready = condition(obj, "Ready")
    return _waiting(_explain(ready)) if ready.get("status") in ("False", "Unknown") else _CURRENT


def unobserved(obj: Object) -> Health | None:
    """In progress if the object's status is of another generation, and otherwise None."""
    if _is_behind(obj, field(obj, "status", "observedGeneration")):
        return _waiting(f"generation {obj['metadata']['generation']} has not been observed yet")
    return None


def job(obj: Object) -> Health:
    for each in conditions(obj):
        if _is_true_condition(each, "Complete"):
            return _CURRENT
        if _is_true_condition(each, "Failed"):
            return Health(Status.FAILED, _explain(each))
    return _waiting("the Job has not finished")


def field(value: Any, *path: str) -> Any:
    """The value at the path, or None, because a custom resource's status can have any shape."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def conditions(obj: Object) -> list[Object]:
    return _mappings(field(obj, "status", "conditions"))


def condition(obj: Object, type_: str) -> Object:
    return next((each for each in conditions(obj) if each.get("type") == type_), {})


def is_true(obj: Object, type_: str) -> bool:
    return condition(obj, type_).get("status") == "True"


def has_no_status(id_: ObjectId) -> bool:
    """Whether the object's metadata is all that its health depends on."""
    plain = not id_.group and id_.kind in ("ConfigMap", "Secret", "ServiceAccount")
    return plain or id_.group == "rbac.authorization.k8s.io"


def missed_deadline(obj: Object) -> int | None:
    """The seconds that a Deployment had to make progress, if its status says that it made none."""
    if condition(obj, "Progressing").get("reason") != "ProgressDeadlineExceeded":
        return None
    seconds = field(obj, "spec", "progressDeadlineSeconds")
    return seconds if isinstance(seconds, int) else None


def _deployment(obj: Object) -> Health:
    progressing = condition(obj, "Progressing")
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return Health(Status.FAILED, _explain(progressing))
    desired = _replicas(obj)
    counts = ("replicas", "updatedReplicas", "availableReplicas", "readyReplicas")
    if pending := _short_of(obj, desired, *counts) or _surplus(obj, desired):
        return pending
    deadline = field(obj, "spec", "progressDeadlineSeconds")
    available = progressing.get("reason") == "NewReplicaSetAvailable"
    rolled_out = available and _is_true_condition(progressing, "Progressing")
    if deadline not in (None, _NO_DEADLINE) and not rolled_out:
        return _waiting("the new ReplicaSet is not available")
    if not is_true(obj, "Available"):
        return _waiting("the Deployment is not available")
    return _CURRENT


def _stateful_set(obj: Object) -> Health:
    strategy = field(obj, "spec", "updateStrategy")
    if field(strategy, "type") == "OnDelete":
        return _CURRENT
    desired = _replicas(obj)
    if pending := _short_of(obj, desired, "replicas", "readyReplicas") or _surplus(obj, desired):
        return pending
    if (partition := field(strategy, "rollingUpdate", "partition")) is not None:
        return _short_of(obj, desired - partition, "updatedReplicas") or _CURRENT
    if field(obj, "status", "currentRevision") != field(obj, "status", "updateRevision"):
        return _waiting("the new revision has not been rolled out")
    return _short_of(obj, desired, "currentReplicas") or _CURRENT


def _daemon_set(obj: Object) -> Health:
    desired = field(obj, "status", "desiredNumberScheduled")
    if desired is None or field(obj, "status", "observedGeneration") is None:
        return _waiting("the DaemonSet has not been observed yet")
    counts = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
    return _short_of(obj, desired, *counts) or _CURRENT


def _replica_set(obj: Object) -> Health:
    if is_true(obj, "ReplicaFailure"):
        return _waiting(_explain(condition(obj, "ReplicaFailure")))
    desired = _replicas(obj)
    counts = ("fullyLabeledReplicas", "availableReplicas", "readyReplicas")
    return _short_of(obj, desired, *counts) or _surplus(obj, desired) or _CURRENT


def _pod(obj: Object, now: datetime | None) -> Health:
    phase = field(obj, "status", "phase")
    if phase == "Failed":
        return Health(Status.CURRENT, "the Pod has ended, but not successfully")
    if phase == "Succeeded" or (phase == "Running" and is_true(obj, "Ready")):
        return _CURRENT
    if phase == "Running":
        crashing = [
            str(each.get("name"))
            for each in _mappings(field(obj, "status", "containerStatuses"))
            if field(each, "state", "waiting", "reason") == "CrashLoopBackOff"
        ]
        if crashing:
            return Health(Status.FAILED, f"CrashLoopBackOff: {', '.join(crashing)}")
        return _waiting("the Pod is running but not ready")
    scheduling = condition(obj, "PodScheduled")
    if (scheduling.get("status"), scheduling.get("reason")) == ("False", "Unschedulable"):
        created = field(obj, "metadata", "creationTimestamp")
        overdue = now and created and now - datetime.fromisoformat(created) >= _SCHEDULING_GRACE
        return Health(Status.FAILED if overdue else Status.IN_PROGRESS, _explain(scheduling))
    return _waiting("the Pod has not started")


def _claim(obj: Object) -> Health:
    return _CURRENT if field(obj, "status", "phase") == "Bound" else _waiting("it is not bound")


def _service(obj: Object) -> Health:
    if field(obj, "spec", "type") == "LoadBalancer" and not field(obj, "spec", "clusterIP"):
        return _waiting("it has no cluster IP")
    return _CURRENT


def _definition(obj: Object) -> Health:
    for each in conditions(obj):
        refused = each.get("status") == "False" and each.get("reason") != "Installing"
        if refused and each.get("type") in ("NamesAccepted", "Established"):
            return Health(Status.FAILED, _explain(each))
        if _is_true_condition(each, "Established"):
            return _CURRENT
    return _waiting("it is not established")


_BY_KIND: dict[tuple[str, str], Callable[[Object], Health]] = {
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("batch", "Job"): job,
}


def _replicas(obj: Object) -> int:
    desired = field(obj, "spec", "replicas")
    return 1 if desired is None else int(desired)


def _short_of(obj: Object, desired: int, *counts: str) -> Health | None:
    for name in counts:
        if (count := field(obj, "status", name) or 0) < desired:
            return _waiting(f"{name} is {count} of {desired}")
    return None


def _surplus(obj: Object, desired: int) -> Health | None:
    extra = (field(obj, "status", "replicas") or 0) - desired
    return _waiting(f"old replicas still to end: {extra}") if extra > 0 else None


def _is_behind(obj: Object, observed: Any) -> bool:
    generation = field(obj, "metadata", "generation")
    if generation is None:
        return False
    if isinstance(observed, str):
        # Some operators write the number as text, and others a hash, which may be all digits.
        return observed.isdecimal() and len(observed) < 20 and int(observed) < generation
    return isinstance(observed, int) and observed != generation


def _is_true_condition(found: Object, type_: str) -> bool:
    return found.get("type") == type_ and found.get("status") == "True"


def _explain(found: Object) -> str:
    text = ": ".join(str(found[name]) for name in ("reason", "message") if found.get(name))
    return text or f"{found.get('type')} is {found.get('status')}"


def _waiting(message: str) -> Health:
    return Health(Status.IN_PROGRESS, message)


def _mappings(items: Any) -> list[Object]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
