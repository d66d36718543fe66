"""The immutable fields of built-in kinds, for a diff that has no API server to ask."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from helmrunner.api.resources import CRD, Object
from helmrunner.compare import desired
from helmrunner.preview.findings.transition import at, maps_at
from helmrunner.release.objects import manifest, secret_data
from helmrunner.release.objects.manifest import ObjectId

_ASSIGNED: Any = object()
"""The default of a field that the cluster fills in, so that stating it may change nothing."""
_SELECTOR = {"spec.selector": None}
_ROLE_REF = {"roleRef.kind": None, "roleRef.name": None}
_FIELDS: dict[tuple[str, str], dict[str, Any]] = {
    ("apps", "Deployment"): _SELECTOR,
    ("apps", "DaemonSet"): _SELECTOR,
    ("apps", "ReplicaSet"): _SELECTOR,
    ("apps", "StatefulSet"): _SELECTOR
    | {"spec.serviceName": None, "spec.podManagementPolicy": "OrderedReady"},
    ("batch", "Job"): {"spec.selector": _ASSIGNED, "spec.completionMode": "NonIndexed"},
    ("", "PersistentVolumeClaim"): {
        "spec.accessModes": None,
        "spec.dataSource": None,
        "spec.selector": None,
        "spec.storageClassName": _ASSIGNED,
        "spec.volumeMode": "Filesystem",
        "spec.volumeName": _ASSIGNED,
    },
    ("", "PersistentVolume"): {
        "spec.volumeMode": "Filesystem",
        **dict.fromkeys(("spec.csi.driver", "spec.csi.volumeHandle", "spec.nfs")),
        **dict.fromkeys(("spec.hostPath", "spec.local")),
    },
    ("", "Secret"): {"type": "Opaque"},
    ("rbac.authorization.k8s.io", "RoleBinding"): _ROLE_REF,
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): _ROLE_REF,
    ("storage.k8s.io", "StorageClass"): {
        "provisioner": None,
        "parameters": None,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
    },
    ("storage.k8s.io", "CSIDriver"): {
        "spec.attachRequired": True,
        "spec.volumeLifecycleModes": ["Persistent"],
    },
    ("scheduling.k8s.io", "PriorityClass"): {
        "value": 0,
        "preemptionPolicy": "PreemptLowerPriority",
    },
    ("networking.k8s.io", "IngressClass"): {"spec.controller": None},
    ("node.k8s.io", "RuntimeClass"): {"handler": None},
    (CRD.group, CRD.kind): {"spec.scope": None, "spec.names.kind": None},
}
_TEMPLATE_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "hostIPC": False,
    "hostNetwork": False,
    "hostPID": False,
    "protocol": "TCP",
    "readOnly": False,
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "value": "",
    "volumeMode": "Filesystem",
}
_MUTABLE_IN_POD = ("activeDeadlineSeconds", "schedulingGates", "tolerations")
_QUANTITY = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([A-Za-z]*)")
_UNITS = {unit: Decimal(1000) ** power for power, unit in enumerate(("m", "", *"kMGTPE"), -1)}
_UNITS |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


def changed(before: Object, after: Object) -> tuple[str, ...]:
    """The immutable fields that differ between two manifests of one object."""
    id_ = ObjectId.of(after)
    if before == after or desired.expires(id_, {"spec": manifest.as_map(before.get("spec"))}):
        return ()
    listed = _FIELDS.get((id_.group, id_.kind), {}).items()
    found = [name for name, default in listed if _differs(before, after, name, default)]
    return (*found, *_by_rule(id_, before, after))


def normalized(value: Any) -> Any:
    """A template without what the server drops or fills in, so that only real changes differ."""
    if isinstance(value, list):
        return [normalized(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        if name in ("requests", "limits") and isinstance(item, dict):
            item = {resource: _amount(amount) for resource, amount in item.items()}
        item = normalized(item)
        default = _pull_policy(value) if name == "imagePullPolicy" else _TEMPLATE_DEFAULTS.get(name)
        if item not in (None, {}, [], default):
            kept[name] = item
    return kept


def _pull_policy(container: Object) -> str:
    """The default for the container's image."""
    name, _, digest = str(container.get("image")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _differs(before: Object, after: Object, name: str, default: Any) -> bool:
    old, new = (normalized(at(each, *name.split("."))) for each in (before, after))
    if default is _ASSIGNED:
        return old not in (None, "") and old != new
    old, new = (default if each in (None, "", {}, []) else each for each in (old, new))
    return bool(old != new)


def _by_rule(id_: ObjectId, before: Object, after: Object) -> Iterator[str]:
    match id_.group, id_.kind:
        case "apps", "StatefulSet":
            if _claim_templates(before) != _claim_templates(after):
                yield "spec.volumeClaimTemplates"
        case "batch", "Job":
            if not at(before, "spec", "suspend") and _differs(before, after, "spec.template", None):
                yield "spec.template"
            old, new = at(before, "spec", "completions"), at(after, "spec", "completions")
            old = 1 if old is None and at(before, "spec", "parallelism") is None else old
            if new not in (None, old) and at(after, "spec", "completionMode") != "Indexed":
                yield "spec.completions"
        case "", "Pod":
            if _fixed_in_pod(before) != _fixed_in_pod(after):
                yield "spec"
        case "", "PersistentVolumeClaim":
            path = "spec", "resources", "requests", "storage"
            old, new = _amount(at(before, *path)), _amount(at(after, *path))
            if isinstance(old, Decimal) and isinstance(new, Decimal) and new < old:
                yield ".".join(path)
        case "", "Service":
            old, new = at(before, "spec", "clusterIP"), at(after, "spec", "clusterIP")
            has_address = all(at(e, "spec", "type") != "ExternalName" for e in (before, after))
            if has_address and new and old != new and (old or new == "None"):
                yield "spec.clusterIP"
            balanced = all(at(e, "spec", "type") == "LoadBalancer" for e in (before, after))
            if balanced and _differs(before, after, "spec.loadBalancerClass", _ASSIGNED):
                yield "spec.loadBalancerClass"
        case "", "Secret" | "ConfigMap" if before.get("immutable") is True:
            old, new = secret_data.folded(before), secret_data.folded(after)
            names = "data", "binaryData", "immutable"
            yield from (name for name in names if (old.get(name) or {}) != (new.get(name) or {}))


def _fixed_in_pod(pod: Object) -> Object:
    spec = normalized(manifest.as_map(pod.get("spec")))
    for role in ("initContainers", "containers"):
        spec[role] = [each | {"image": ""} for each in maps_at(spec, role)]
    return {name: value for name, value in spec.items() if name not in _MUTABLE_IN_POD}


def _claim_templates(obj: Object) -> Any:
    templates = maps_at(obj, "spec", "volumeClaimTemplates")
    return [normalized({name: e.get(name) for name in ("metadata", "spec")}) for e in templates]


def _amount(quantity: Any) -> Any:
    """A quantity as a number, so that 1Gi equals 1024Mi. Anything else stays as it is."""
    found = _QUANTITY.fullmatch(str(quantity))
    return Decimal(found[1]) * _UNITS[found[2]] if found and found[2] in _UNITS else quantity
