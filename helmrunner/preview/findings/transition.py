"""What a change does to one object, in the form that each group of findings reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.release.objects import fields, manifest
from helmrunner.release.objects.manifest import ObjectId

_TEMPLATES = {
    ("", "Pod"): (),
    ("", "ReplicationController"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
}
_CLUSTER_WIDE = {
    *("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Namespace"),
    *("PersistentVolume", "StorageClass", "CSIDriver", "IngressClass", "PriorityClass"),
    *("RuntimeClass", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
}


@dataclass(frozen=True, repr=False)
class Transition:
    """Nothing here is masked. An object that stays as it is has the same body on both sides."""

    id: ObjectId
    """As the diff names it."""
    before: Object | None
    after: Object | None
    default_namespace: str = ""
    immutable: tuple[str, ...] = ()
    """The fields that change although the API server does not let them."""
    recreated: str = ""
    """Why the object is deleted and created again, as the end of a sentence."""
    orphans: bool = False
    """Whether the Pods and claims of a recreated StatefulSet stay."""
    hook: bool = False

    @property
    def key(self) -> ObjectId:
        return key_of(self.id, self.default_namespace)

    @property
    def changes(self) -> bool:
        return self.after is not None and self.before != self.after

    def is_a(self, group: str, *kinds: str) -> bool:
        return self.id.group == group and self.id.kind in kinds

    def finding(self, kind: str, severity: Severity, predicate: str) -> Finding:
        subject = str(self.id) if self.id.name else f"a {self.id.kind} with a generated name"
        return Finding(kind, severity, f"{subject} {predicate}.", self.id)


def key_of(id_: ObjectId, default_namespace: str) -> ObjectId:
    """The id that the object has in a cluster, whether or not its manifest names a namespace."""
    namespace = "" if id_.kind in _CLUSTER_WIDE else id_.namespace or default_namespace
    return replace(id_.unversioned, namespace=namespace)


def at(value: Any, *path: str) -> Any:
    """The field, or None. A chart can put anything anywhere."""
    return None if (found := fields.get(value, path)) is fields.ABSENT else found


def maps_at(value: Any, *path: str) -> list[Object]:
    found = at(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def texts_at(value: Any, *path: str) -> list[str]:
    found = at(value, *path)
    return [str(each or "") for each in found] if isinstance(found, list) else []


def pod_spec(obj: Object | None) -> Object:
    """That of a Pod or a workload, or of a custom resource with a template in the usual place."""
    id_ = ObjectId.of(obj or {})
    path = _TEMPLATES.get((id_.group, id_.kind), ("spec", "template"))
    return manifest.as_map(at(obj, *path, "spec"))


def containers(obj: Object | None) -> Iterator[Object]:
    for role in ("initContainers", "containers"):
        yield from maps_at(pod_spec(obj), role)
