"""What deleting one of a release's Pods would do."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.operations.effects import Effect
from helmrunner.preview.findings.transition import at, maps_at
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

_REPLACING = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")


def of_delete(release: HelmRelease, pod: Object) -> list[Effect]:
    volumes = maps_at(pod, "spec", "volumes")
    is_scratch = any("emptyDir" in each or "ephemeral" in each for each in volumes)
    loss = ", with the data in its temporary volumes" if is_scratch else ""
    deleted = Effect("delete", f"the Pod and its logs are deleted{loss}", (str(ObjectId.of(pod)),))
    return [deleted, _afterwards(release, pod)]


def _afterwards(release: HelmRelease, pod: Object) -> Effect:
    owners = maps_at(pod, "metadata", "ownerReferences")
    owner = next((each for each in owners if each.get("controller")), owners[0] if owners else None)
    has_ended = at(pod, "status", "phase") in ("Succeeded", "Failed")
    if owner is None and manifest.is_hook(pod):
        if has_ended:
            return Effect("skip", "it is a hook, so it comes back only when that next runs")
        return Effect("fail", "it is a running hook, so Helm's action can fail", (), "warning")
    if owner is None:
        if release.spec.drift_detection.mode == "enabled" and not release.spec.suspend:
            return Effect("run", "drift correction creates it again")
        return Effect("skip", "nothing starts it again before a sync or an upgrade", (), "warning")
    name = f"{owner['kind']} {owner['name']}"
    if owner["kind"] == "Job" and has_ended:
        return Effect("skip", f"it has ended, so {name} starts no other in its place")
    if owner["kind"] == "Job":
        message = f"{name} counts it as a failure, and starts another only if it has retries left"
        return Effect("fail", message, severity="warning")
    if owner["kind"] in _REPLACING:
        return Effect("run", f"{name} starts another, if it still needs one")
    return Effect("unknown", f"whether another starts is up to {name}", severity="warning")
