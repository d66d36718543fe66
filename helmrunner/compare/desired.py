"""An object of a manifest, as it should be in the cluster."""

from typing import Any

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.helm.objects import Located
from helmrunner.release.objects import manifest, secret_data
from helmrunner.release.objects.manifest import ObjectId

_FILLED_IN_LATER = frozenset({"caBundle", "clusterIP", "nodeName", "volumeName"})
"""Fields that charts leave as empty strings for the cluster to set."""
_SET_BY_SERVER = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


def of(located: Located, release: HelmRelease, *, blanks: bool = False) -> Object:
    """The object with the labels and annotations that Helm and the gateway add.

    Blanks, which are nulls and empty server-filled fields, are dropped unless `blanks` is set.
    """
    obj: Object = dict(located.body) if blanks else _without_blanks(located.body)
    obj.pop("status", None)
    obj = secret_data.folded(obj)
    if located.id.kind == "ClusterRole" and obj.get("aggregationRule"):
        obj.pop("rules", None)
    obj = manifest.marked_for(obj, release)
    for name in (*_SET_BY_SERVER, "namespace"):
        obj["metadata"].pop(name, None)
    if located.id.namespace:
        obj["metadata"]["namespace"] = located.id.namespace
    return obj


def expires(id_: ObjectId, obj: Object) -> bool:
    """Whether the cluster removes the object once its work is done."""
    is_job = (id_.group, id_.kind) == ("batch", "Job")
    return is_job and (obj.get("spec") or {}).get("ttlSecondsAfterFinished") is not None


def is_stored_blank(name: str, live: Any, body: Object) -> bool:
    """Whether a live field is only what the server made of blanks in the manifest's `body`."""
    if isinstance(live, dict) and live:
        return all(is_stored_blank(inner, item, body) for inner, item in live.items())
    return live in (None, "") and _has_blank(body, name)


def _has_blank(value: Any, name: str) -> bool:
    if isinstance(value, dict):
        if name in value and _is_blank(name, value[name]):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(_has_blank(item, name) for item in value)


def _is_blank(name: str, value: Any) -> bool:
    return value is None or (value == "" and name in _FILLED_IN_LATER)


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_blanks(v) for k, v in value.items() if not _is_blank(k, v)}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value
