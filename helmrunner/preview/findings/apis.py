"""Objects whose API version Kubernetes has removed, or that a cluster does not serve."""

import re
from collections.abc import Collection, Iterable, Iterator

from helmrunner.api.resources import Object
from helmrunner.helm.chart import Chart
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition
from helmrunner.release.objects.api_mapping import Api
from helmrunner.release.objects.manifest import ObjectId

_FLOW_CONTROL = "FlowSchema PriorityLevelConfiguration"
# From Kubernetes' Deprecated API Migration Guide: the minor version, the API and its kinds.
_REMOVALS = (
    (16, "apps/v1beta1", "Deployment ReplicaSet StatefulSet"),
    (16, "apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet"),
    (16, "extensions/v1beta1", "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet"),
    (22, "admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration"),
    (22, "admissionregistration.k8s.io/v1beta1", "ValidatingWebhookConfiguration"),
    (22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition"),
    (22, "apiregistration.k8s.io/v1beta1", "APIService"),
    (22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest"),
    (22, "coordination.k8s.io/v1beta1", "Lease"),
    (22, "extensions/v1beta1", "Ingress"),
    (22, "networking.k8s.io/v1beta1", "Ingress IngressClass"),
    (22, "rbac.authorization.k8s.io/v1beta1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    (22, "scheduling.k8s.io/v1beta1", "PriorityClass"),
    (22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment"),
    (25, "autoscaling/v2beta1", "HorizontalPodAutoscaler"),
    (25, "batch/v1beta1", "CronJob"),
    (25, "discovery.k8s.io/v1beta1", "EndpointSlice"),
    (25, "events.k8s.io/v1beta1", "Event"),
    (25, "node.k8s.io/v1beta1", "RuntimeClass"),
    (25, "policy/v1beta1", "PodDisruptionBudget PodSecurityPolicy"),
    (26, "autoscaling/v2beta2", "HorizontalPodAutoscaler"),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", _FLOW_CONTROL),
    (27, "storage.k8s.io/v1beta1", "CSIStorageCapacity"),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", _FLOW_CONTROL),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", _FLOW_CONTROL),
)
_REMOVED_IN = {Api(api, kind): minor for minor, api, kinds in _REMOVALS for kind in kinds.split()}
_KIND = "RemovedAPI"
_ASKS = re.compile(rb'APIVersions\.Has\s+"([\w.]+)/v\w+(?:/(\w+))?"')


def removed(
    transitions: Iterable[Transition], kube_version: str = "", served: Collection[str] = ()
) -> Iterator[Finding]:
    """Judges by Kubernetes' own removals. Without a version, the cluster is taken to be recent."""
    given = re.match(r"v?1\.(\d+)", kube_version)
    for each in transitions:
        api = Api.of(each.after or {})
        minor = _REMOVED_IN.get(api)
        if minor is None or (given and int(given[1]) < minor) or "/".join(api) in served:
            continue
        # An API that was in use before may mean an old cluster, unless its version is known.
        certain = given or Api.of(each.before or {}) != api
        severity = Severity.CRITICAL if certain else Severity.WARNING
        yield each.finding(_KIND, severity, _uses(api, minor))


def chosen_by_capabilities(chart: Chart, objects: Iterable[Object]) -> set[str]:
    """The removed APIs whose group the chart asks for, so that a cluster would get another.

    Without a cluster, Helm lists removed versions and no kinds. Blocks.
    """
    if not (used := {api for obj in objects if (api := Api.of(obj)) in _REMOVED_IN}):
        return set()
    found = (each for content in chart.files().values() for each in _ASKS.findall(content))
    asked = {(group.decode(), kind.decode()) for group, kind in found}
    return {
        "/".join(api)
        for api in used
        for group in (api.version.partition("/")[0], api.group_today)
        if {(group, api.kind), (group, "")} & asked
    }


def unserved(id_: ObjectId, *, existed: bool) -> Finding:
    """For an API that the cluster's discovery lacks. `existed` says that the release had it."""
    api = Api(id_.api_version, id_.kind)
    if minor := _REMOVED_IN.get(api):
        return Finding(_KIND, Severity.CRITICAL, f"{id_} {_uses(api, minor)}.", id_)
    message = f"{id_} uses {api.version}, in which the cluster serves no such kind"
    if existed:
        return Finding(_KIND, Severity.CRITICAL, f"{message}.", id_)
    return Finding("UnknownAPI", Severity.WARNING, f"{message} until a CRD adds it.", id_)


def _uses(api: Api, minor: int) -> str:
    return f"uses {api.version}, which Kubernetes 1.{minor} removed for this kind"
