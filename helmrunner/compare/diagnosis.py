"""Why an object is not ready: its Pods' reason, the last warning, and the end of a log."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from urllib.parse import urlencode

from helmrunner.api import resources
from helmrunner.api.resources import Key, Object
from helmrunner.compare import pods
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.wait.diagnosis import MAX_LOG_LINES, Diagnosis
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release.health import workloads
from helmrunner.release.health.kstatus import field
from helmrunner.release.health.pods import container_at_fault, is_healthy, trouble
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

MAX_SECONDS = 5
MAX_LOG_BYTES = 64 * 2**10

_BACKOFF_MESSAGES = ("Error: ErrImagePull", "Error: ImagePullBackOff")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


async def examine(cluster: Cluster, id_: ObjectId, *, with_log: bool) -> Diagnosis:
    """Diagnoses an object from what the identity can read in time. Nothing is masked."""
    found = Diagnosis()
    try:
        async with asyncio.timeout(MAX_SECONDS):
            with _recording_error(found):
                resource = await cluster.discovery.resource(cluster.kube, id_.api_version, id_.kind)
                if live := await cluster.kube.find(resource, id_.namespace, id_.name):
                    await _examine(cluster.kube, live, found, with_log=with_log)
    except TimeoutError:
        found.obstacle = f"the cluster did not answer within {MAX_SECONDS}s"
    return found


def worst_of(candidates: list[Object]) -> Object | None:
    """The first Pod with a known problem, or else the first that is not ready."""
    unready = [pod for pod in candidates if not is_healthy(pod)]
    return next(filter(trouble, unready), unready[0] if unready else None)


def last_warning(events: list[Object]) -> str:
    # A kubelet follows the event that says why with others that only say that it is backing off.
    causes = [each for each in events if each.get("message") not in _BACKOFF_MESSAGES] or events
    last = max(causes, key=_time_of, default=None)
    return "" if last is None else f"{last.get('reason', '')}: {last.get('message', '')}"


async def _examine(kube: KubeClient, live: Object, found: Diagnosis, *, with_log: bool) -> None:
    parent, pod = live, None
    deleting = "deletionTimestamp" in live["metadata"]
    with _recording_error(found):
        if not deleting:
            parent = next(iter(await pods.intermediaries_of(kube, live)), live)
            own = await pods.pods_of(kube, parent)
            remaining = [each for each in own if "deletionTimestamp" not in each["metadata"]]
            candidates = remaining if live["kind"] != "Job" else own
            pod = worst_of(candidates)
            found.reason = _reason(live, parent, pod, candidates)
            found.names = _names(pod) if pod else frozenset()
    with _recording_error(found):
        involved = {each["metadata"]["uid"]: each for each in (pod, parent, live) if each}
        for each in involved.values():
            found.warning = found.warning or last_warning(await _warnings(kube, each))
    if with_log and manifest.is_hook(live) and not deleting:
        # A hook that hangs has a ready Pod, which `worst_of` skips.
        pod = pod or next(iter(await pods.pods_of(kube, live)), None)
        found.log = await _log_tail(kube, pod) if pod else ""
    elif with_log and pod:
        container = container_at_fault(pod)
        if any(field(container, state, "terminated") for state in ("state", "lastState")):
            found.log = await _log_tail(kube, pod)  # Read now, since a rollback deletes the Pod.


def _reason(live: Object, parent: Object, pod: Object | None, siblings: list[Object]) -> str:
    refused = workloads.cannot_create_pods(parent)
    if refused and not (pod and trouble(pod)):
        return refused
    if pod is None:
        return ""
    why = trouble(pod)
    if pod is live:
        return why or ""
    alike = sum(trouble(each) == why and not is_healthy(each) for each in siblings) - 1
    name = f"Pod {pod['metadata']['name']}" + (f" and {alike} more" if alike else "")
    started = field(pod, "status", "phase") == "Running"
    return f"{name}: {why or ('not ready' if started else 'not started')}"


def _names(pod: Object) -> frozenset[str]:
    containers = [*(pod["spec"].get("initContainers") or []), *pod["spec"]["containers"]]
    names = {each.get(key, "") for each in containers for key in ("name", "image")}
    return frozenset({pod["metadata"]["name"], *names} - {""})


async def _warnings(kube: KubeClient, obj: Object) -> list[Object]:
    namespace = obj["metadata"].get("namespace") or "default"
    fields = f"involvedObject.uid={obj['metadata']['uid']},type=Warning"
    return await kube.list(resources.EVENT, namespace, fields=fields)


def _time_of(event: Object) -> str:
    times = (field(event, "series", "lastObservedTime"), event.get("lastTimestamp"))
    return str(next(filter(None, times), None) or event["metadata"]["creationTimestamp"])


async def _log_tail(kube: KubeClient, pod: Object) -> str:
    lists = ("initContainerStatuses", "containerStatuses")
    statuses = [each for name in lists for each in field(pod, "status", name) or []]
    running = (each for each in reversed(statuses) if field(each, "state", "running"))
    container = container_at_fault(pod) or next(running, None)
    ran_before = field(container, "lastState", "terminated")
    if container is None or (field(container, "state", "waiting") and not ran_before):
        return ""
    query = {"container": container["name"], "tailLines": MAX_LOG_LINES}
    # A container that has just restarted has not logged why it crashes, so read its last run.
    if ran_before and not (container.get("ready") or field(container, "state", "terminated")):
        query["previous"] = "true"
    path = resources.POD.path(*Key.of(pod), "log")
    target = f"{path}?{urlencode(query | {'limitBytes': MAX_LOG_BYTES})}"
    async with kube.stream("GET", target) as response:
        body = await response.read()
    if not response.ok:
        raise errors.from_response(response.status, body)
    if len(body) >= MAX_LOG_BYTES:  # The line that was cut may end in half a secret.
        body = body[:MAX_LOG_BYTES].rpartition(b"\n")[0]
    return _TERMINAL_CODES.sub("", body.decode(errors="replace"))


@contextlib.contextmanager
def _recording_error(found: Diagnosis) -> Iterator[None]:
    try:
        yield
    except errors.KubeError as error:
        found.obstacle = found.obstacle or str(error)
