"""Changes objects so that they neither block a check nor reach beyond the sandbox."""

import functools
from collections.abc import Iterator

from helmrunner.api import crds
from helmrunner.api.resources import CRD, RELEASE_PROJECT, Object
from helmrunner.release import annotations, requests
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

_IGNORED_FIELDS = {
    "kubeConfig": "it is installed in the sandbox, not in its own cluster",
    "serviceAccountName": "the rights of its ServiceAccount are not checked",
    "suspend": "it is installed although it is suspended",
}
# An APIService has no backend here, and a policy or a project would judge adapted releases.
_NOT_STORED_GROUPS = (
    "apiregistration.k8s.io",
    "admissionregistration.k8s.io",
    RELEASE_PROJECT.group,
)
_SERVER_FIELDS = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "ownerReferences")


def release(obj: Object) -> Iterator[str]:
    """Removes what would block an install, hide a failure or use another cluster.

    Yields warnings.
    """
    spec, given = obj["spec"], manifest.annotations_of(obj)
    waits = annotations.SYNC, annotations.WINDOW, annotations.FOLLOWS, annotations.SOAK
    for name in (*waits, annotations.VERIFY_FOR, requests.HOLD, requests.REQUEST):
        given.pop(name, None)
    yield from [warning for name, warning in _IGNORED_FIELDS.items() if spec.pop(name, None)]
    spec["suspend"] = False
    # Correcting drift would bring back the conversion webhooks that we remove.
    spec.pop("driftDetection", None)
    # The first failure of an upgrade is its outcome, so nothing may undo or repeat it.
    upgrade = spec.get("upgrade", {})
    upgrade.pop("strategy", None)
    for name in ("retries", "remediateLastFailure"):
        upgrade.get("remediation", {}).pop(name, None)


def plain(original: Object) -> Object:
    metadata = {k: v for k, v in original["metadata"].items() if k not in _SERVER_FIELDS}
    obj = {name: value for name, value in original.items() if name not in ("status", "sops")}
    if is_crd(ObjectId.of(obj)):
        # No webhook runs here, and none elsewhere may be called.
        obj["spec"] = {**manifest.as_map(obj.get("spec")), "conversion": {"strategy": "None"}}
    return obj | {"metadata": metadata}


def is_crd(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == (CRD.group, CRD.kind)


def is_stored(id_: ObjectId) -> bool:
    """Whether a plain object may be written. The others get a dry run."""
    return id_.group not in _NOT_STORED_GROUPS and (id_.group, id_.kind) != ("", "Node")


def is_the_sandboxs(id_: ObjectId) -> bool:
    """Whether it is one of the CRDs that the sandbox's controller runs on."""
    return is_crd(id_) and id_.name in _own_crds()


@functools.cache
def _own_crds() -> set[str]:
    return {definition["metadata"]["name"] for definition in crds.definitions()}
