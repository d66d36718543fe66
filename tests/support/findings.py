"""Objects for the tests of findings, and pairs of them that differ in a field."""

from helmrunner.api.resources import CRD
from tests.support import charts
from tests.support.fleet import obj

RBAC = "rbac.authorization.k8s.io"


def workload(kind="Deployment", name="web", *, pod=None, container=None, app="web", **spec):
    containers = [{"name": "main", "image": "web:1"} | (container or {})]
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": containers}}
    template["spec"] |= pod or {}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        return obj("batch/v1", kind, name, spec={"template": template} | spec)
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template} | spec
    return obj("apps/v1", kind, name, spec=spec)


def claim(size="1Gi", name="data", annotations=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}} | spec
    return obj("v1", "PersistentVolumeClaim", name, annotations=annotations, spec=spec)


def database(size="1Gi", **spec):
    return workload("StatefulSet", "db", volumeClaimTemplates=[claim(size)], **spec)


def service(*ports, **spec):
    listed = [{"name": f"p{port}", "port": port} for port in ports or (80,)]
    return obj("v1", "Service", "web", spec={"ports": listed} | spec)


def role(*rules, kind="Role", name="web"):
    """Each rule is `verbs resources [group [names]]`, with commas in each part."""
    fields = "verbs", "resources", "apiGroups", "resourceNames"
    parts = (zip(fields, rule.split(" "), strict=False) for rule in rules)
    made = [{"apiGroups": [""]} | {name: text.split(",") for name, text in p} for p in parts]
    return obj(f"{RBAC}/v1", kind, name, rules=made)


def binding(to="Role/web", *accounts, kind="RoleBinding", name="web"):
    role_kind, role_name = to.split("/")
    subjects = [
        {"kind": "ServiceAccount", "name": each, "namespace": "shop"}
        for each in accounts or ("web",)
    ]
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    return obj(f"{RBAC}/v1", kind, name, roleRef=reference, subjects=subjects)


def crd(*versions, fields=("size",), group="a.test"):
    made = charts.crd(group, fields, versions=versions or ("v1",))
    assert made["kind"] == CRD.kind
    return made


def hook(made, events, **annotations):
    annotations = {"helm.sh/hook": events} | {f"helm.sh/{k}": v for k, v in annotations.items()}
    return made | {"metadata": made["metadata"] | {"annotations": annotations}}


def _secret(**fields):
    return obj("v1", "Secret", "login", **{"stringData": {"a": "one"}} | fields)


def _class(**fields):
    return obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner="a.test/disk", **fields)


UPDATES = [
    (workload(), workload(app="new"), "spec.selector"),
    (workload(), workload(replicas=3, container={"image": "web:2"}), ""),
    (workload("DaemonSet"), workload("DaemonSet", app="new"), "spec.selector"),
    (database(), database("2Gi"), "spec.volumeClaimTemplates"),
    (database(), database("1024Mi", podManagementPolicy="OrderedReady"), ""),
    (database(), database(podManagementPolicy="Parallel"), "spec.podManagementPolicy"),
    (database(serviceName="a"), database(serviceName="b"), "spec.serviceName"),
    (workload("Job"), workload("Job", container={"image": "web:2"}), "spec.template"),
    (workload("Job"), workload("Job", parallelism=2, pod={"volumes": []}), ""),
    (claim(), claim(accessModes=["ReadWriteMany"]), "spec.accessModes"),
    (claim(), claim(volumeMode="Filesystem"), ""),
    (claim("2Gi"), claim("1Gi"), "spec.resources.requests.storage"),
    (claim(storageClassName="a"), claim(storageClassName="b"), "spec.storageClassName"),
    (service(), service(clusterIP="None"), "spec.clusterIP"),
    (service(clusterIP="None"), service(81), ""),
    (_secret(), _secret(type="a.test/b"), "type"),
    (_secret(), _secret(type="Opaque", stringData={"a": "two"}), ""),
    (_secret(immutable=True), _secret(immutable=True, stringData={"a": "two"}), "data"),
    (binding(), binding("Role/other"), "roleRef.name"),
    (binding(), binding("Role/web", "another"), ""),
    (claim(storageClassName="a"), claim(), "spec.storageClassName"),
    (workload("Job"), workload("Job", completions=2), "spec.completions"),
    (workload("Job"), workload("Job", container={"imagePullPolicy": "IfNotPresent"}), ""),
    (workload("Job"), workload("Job", container={"imagePullPolicy": "Always"}), "spec.template"),
    (_class(), _class(parameters={"a": "b"}), "parameters"),
    (_class(), _class(reclaimPolicy="Delete", allowVolumeExpansion=True), ""),
]
"""An object, an update of it, and the immutable field that this changes."""
