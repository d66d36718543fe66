"""The status that a kubelet would report for a Pod's outcome. Pods get no IP."""

from helmrunner.api.resources import Object
from helmrunner.sandbox.outcomes import PodOutcome, Stage

# A Job's default backoffLimit, so that a crashing Pod fails its Job.
_RESTARTS = 6
_PHASES = {
    **dict.fromkeys((Stage.CREATING, Stage.NO_IMAGE, Stage.MISCONFIGURED), "Pending"),
    **dict.fromkeys((Stage.READY, Stage.UNREADY, Stage.CRASHING), "Running"),
    Stage.SUCCEEDED: "Succeeded",
    Stage.FAILED: "Failed",
}


def status(pod: Object, outcome: PodOutcome, *, now: str) -> Object:
    started = pod.get("status", {}).get("startTime") or now
    finished = outcome.stage in (Stage.SUCCEEDED, Stage.FAILED)
    unaffected = PodOutcome(Stage.SUCCEEDED if finished else Stage.READY)

    initialized = True
    init_statuses, statuses = [], []
    for container in pod["spec"].get("initContainers", []):
        if not initialized:
            own = PodOutcome(Stage.CREATING)
        elif container["name"] == outcome.container:
            own, initialized = outcome, False
        elif container.get("restartPolicy") == "Always":
            own = unaffected
        else:
            own = PodOutcome(Stage.SUCCEEDED)
        entry = _container(container, own, started=started, now=now)
        init_statuses.append(entry | {"ready": own.stage in (Stage.SUCCEEDED, Stage.READY)})
    for container in pod["spec"]["containers"]:
        own = outcome if outcome.container in ("", container["name"]) else unaffected
        own = own if initialized else PodOutcome(Stage.CREATING)
        statuses.append(_container(container, own, started=started, now=now))

    ready = outcome.stage is Stage.READY
    why = {Stage.SUCCEEDED: "PodCompleted", Stage.FAILED: "PodFailed"}
    unready = "" if ready else why.get(outcome.stage, "ContainersNotReady")
    conditions = {
        "PodScheduled": "",
        "Initialized": "" if initialized else "ContainersNotInitialized",
        "ContainersReady": unready,
        "Ready": unready,
    }
    return {
        "phase": _PHASES[outcome.stage] if initialized or finished else "Pending",
        "startTime": started,
        "conditions": [
            {"type": kind, "status": str(not reason), "reason": reason, "lastTransitionTime": now}
            for kind, reason in conditions.items()
        ],
        "initContainerStatuses": init_statuses,
        "containerStatuses": statuses,
    }


def warning(pod: Object, outcome: PodOutcome) -> tuple[str, str] | None:
    """The reason and message of the event that goes with the outcome."""
    first = pod["spec"]["containers"][0]
    container = outcome.container or first["name"]
    return {
        Stage.NO_IMAGE: ("Failed", f'Failed to pull image "{first["image"]}": not found'),
        Stage.MISCONFIGURED: ("Failed", outcome.message),
        Stage.UNREADY: ("Unhealthy", "Readiness probe failed"),
        Stage.CRASHING: ("BackOff", f"Back-off restarting failed container {container}"),
    }.get(outcome.stage)


def _container(container: Object, outcome: PodOutcome, *, started: str, now: str) -> Object:
    def waiting(reason: str, message: str = "") -> Object:
        return {"waiting": {"reason": reason, "message": message}}

    def terminated(code: int) -> Object:
        result = {"exitCode": code, "reason": "Error" if code else "Completed"}
        return {"terminated": result | {"startedAt": started, "finishedAt": now}}

    name, image = container["name"], container["image"]
    state = {
        Stage.CREATING: waiting("ContainerCreating"),
        Stage.NO_IMAGE: waiting("ImagePullBackOff", f'Back-off pulling image "{image}"'),
        Stage.MISCONFIGURED: waiting("CreateContainerConfigError", outcome.message),
        Stage.CRASHING: waiting("CrashLoopBackOff", f"back-off restarting failed container={name}"),
        Stage.SUCCEEDED: terminated(0),
        Stage.FAILED: terminated(outcome.exit_code),
    }.get(outcome.stage, {"running": {"startedAt": now}})
    crashing = outcome.stage is Stage.CRASHING
    return {
        "name": name,
        "image": image,
        "imageID": "",
        "state": state,
        "lastState": terminated(outcome.exit_code) if crashing else {},
        "ready": outcome.stage is Stage.READY,
        "started": "running" in state,
        "restartCount": _RESTARTS if crashing else 0,
    }
