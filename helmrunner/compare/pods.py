"""The Pods that an object runs."""

from collections.abc import Iterable

from helmrunner.api import resources
from helmrunner.api.resources import Object, Resource
from helmrunner.api.selectors import Selector
from helmrunner.kube.client import KubeClient
from helmrunner.release.health.kstatus import field
from helmrunner.release.objects.manifest import ObjectId

REPLICA_SET = Resource("apps", "v1", "replicasets", "ReplicaSet")

_INTERMEDIARIES = {("apps", "Deployment"): REPLICA_SET, ("batch", "CronJob"): resources.JOB}
_RUN_PODS = {("", "ReplicationController"), ("batch", "Job")}
_RUN_PODS |= {("apps", kind) for kind in ("DaemonSet", "ReplicaSet", "StatefulSet")}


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
        labels = _of_jobs(job["metadata"]["uid"] for job in parents)
    pods = await kube.list(resources.POD, owner["metadata"]["namespace"], labels=labels)
    return owned_by(pods, [owner, *parents])


def current_selector(owner: Object) -> str:
    """Selects the Pods that a workload runs now. Empty for other objects and an idle CronJob."""
    if _kind(owner) == ("batch", "CronJob"):
        return _of_jobs(job.get("uid", "") for job in field(owner, "status", "active") or [])
    return selector(owner) if _is_workload(owner) else ""


async def current_pods_of(kube: KubeClient, owner: Object) -> list[Object]:
    """As `pods_of`, without the Pods of a CronJob's finished Jobs."""
    if _kind(owner) != ("batch", "CronJob"):
        return await pods_of(kube, owner)
    labels, namespace = current_selector(owner), owner["metadata"]["namespace"]
    found = await kube.list(resources.POD, namespace, labels=labels) if labels else []
    return sorted(found, key=_recency, reverse=True)


async def intermediaries_of(kube: KubeClient, owner: Object) -> list[Object]:
    """A Deployment's ReplicaSets or a CronJob's Jobs, newest first."""
    resource = _INTERMEDIARIES.get(_kind(owner))
    if resource is None and _is_workload(owner) and _kind(owner) not in _RUN_PODS:
        resource = REPLICA_SET  # A custom workload, such as a Rollout, may own ReplicaSets.
    if resource is None:
        return []
    found = await kube.list(resource, owner["metadata"]["namespace"], labels=selector(owner))
    return owned_by(found, [owner])


def owned_by(objects: Iterable[Object], owners: Iterable[Object]) -> list[Object]:
    """The owners' objects, newest first. A ReplicaSet that a rollback reuses counts as new."""
    uids = {owner["metadata"]["uid"] for owner in owners}
    references = ((each, each["metadata"].get("ownerReferences") or []) for each in objects)
    owned = (each for each, refs in references if any(ref["uid"] in uids for ref in refs))
    return sorted(owned, key=_recency, reverse=True)


def selector(owner: Object) -> str:
    """`spec.selector` as a request takes it; empty if there is none."""
    given = field(owner, "spec", "selector")
    if not isinstance(given, dict):
        return ""
    labels = given if _kind(owner) == ("", "ReplicationController") else given.get("matchLabels")
    try:
        terms = [f"{key}={value}" for key, value in (labels or {}).items()]
        for each in given.get("matchExpressions") or []:
            key, operator = each.get("key"), each.get("operator", "")
            if operator in ("In", "NotIn"):
                terms.append(f"{key} {operator.lower()} ({','.join(each.get('values') or [])})")
            elif operator in ("Exists", "DoesNotExist"):
                terms.append(key if operator == "Exists" else f"!{key}")
        return Selector(",".join(terms)).text
    except (AttributeError, TypeError, ValueError):
        return ""  # A custom resource's selector can have any shape.


def _of_jobs(uids: Iterable[str]) -> str:
    listed = ",".join(uids)
    return f"controller-uid in ({listed})" if listed else ""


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
