"""An object of a manifest, as it is meant to be in the cluster."""

import base64
from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key, Object
from helmrunner.helm.objects import Located
from helmrunner.release import manifest
from helmrunner.release.manifest import ObjectId

_RELEASE_NAME = "meta.helm.sh/release-name"
_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
_FILLED_IN_LATER = frozenset({"caBundle", "clusterIP", "nodeName", "volumeName"})
"""Charts leave these as empty strings for the cluster to set."""
_SET_BY_SERVER = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


def of(located: Located, release: HelmRelease) -> Object:
    """With what Helm and the gateway add, and without what states no wish."""
    obj: Object = _without_blanks(located.body)
    obj.pop("status", None)
    if is_secret(located.id):
        _fold_string_data(obj)
    if located.id.kind == "ClusterRole" and obj.get("aggregationRule"):
        obj.pop("rules", None)
    obj = manifest.with_metadata(
        obj,
        labels={"app.kubernetes.io/managed-by": "Helm", **release.origin_labels},
        annotations={
            _RELEASE_NAME: release.release_name,
            _RELEASE_NAMESPACE: release.target_namespace,
        },
    )
    for name in (*_SET_BY_SERVER, "namespace"):
        obj["metadata"].pop(name, None)
    if located.id.namespace:
        obj["metadata"]["namespace"] = located.id.namespace
    return obj


def helm_release_of(obj: Object) -> Key | None:
    """The Helm release that an object says it belongs to."""
    annotations = manifest.annotations_of(obj)
    key = Key(annotations.get(_RELEASE_NAMESPACE, ""), annotations.get(_RELEASE_NAME, ""))
    return key if all(key) else None


def is_secret(id_: ObjectId) -> bool:
    return (id_.group, id_.kind) == ("", "Secret")


def expires(id_: ObjectId, obj: Object) -> bool:
    """Whether the cluster removes the object once its work is done."""
    is_job = (id_.group, id_.kind) == ("batch", "Job")
    return is_job and "ttlSecondsAfterFinished" in (obj.get("spec") or {})


def null_names(value: Any) -> set[str]:
    """The names of the fields that are null, at any depth."""
    if isinstance(value, dict):
        nulls = {name for name, item in value.items() if item is None}
        return nulls.union(*map(null_names, value.values()))
    return set().union(*map(null_names, value)) if isinstance(value, list) else set()


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _without_blanks(item)
            for name, item in value.items()
            if item is not None and not (item == "" and name in _FILLED_IN_LATER)
        }
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value


def _fold_string_data(secret: Object) -> None:
    texts, data = secret.get("stringData"), secret.get("data", {})
    if not isinstance(texts, dict) or not isinstance(data, dict):
        return
    if all(isinstance(text, str) for text in texts.values()):  # Or else the server will object.
        encoded = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
        secret["data"] = data | encoded
        del secret["stringData"]
