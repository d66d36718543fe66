"""Where each kind of object lives in the Kubernetes API."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

Object = dict[str, Any]
"""A Kubernetes object as its JSON decodes."""

OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")


class Key(NamedTuple):
    """Names one object of a known kind."""

    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class ObjectRef(NamedTuple):
    """Names one object among several kinds, of which no two have the same name."""

    kind: str
    key: Key


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if self.group else "/api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", _segment(namespace)]
        parts.append(self.plural)
        if name:
            parts.append(_segment(name))
        if subresource:
            parts.append(subresource)
        return "/".join(parts)


def _segment(name: str) -> str:
    # Names come from users' specs, and must not be able to address another path.
    return quote(name, safe=":@") if name.strip(".") else name.replace(".", "%2E")


CONFIG_MAP = Resource("", "v1", "configmaps", "ConfigMap")
EVENT = Resource("", "v1", "events", "Event")
NAMESPACE = Resource("", "v1", "namespaces", "Namespace", namespaced=False)
NODE = Resource("", "v1", "nodes", "Node", namespaced=False)
PERSISTENT_VOLUME_CLAIM = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
POD = Resource("", "v1", "pods", "Pod")
SECRET = Resource("", "v1", "secrets", "Secret")
SERVICE = Resource("", "v1", "services", "Service")
SERVICE_ACCOUNT = Resource("", "v1", "serviceaccounts", "ServiceAccount")
DEPLOYMENT = Resource("apps", "v1", "deployments", "Deployment")
JOB = Resource("batch", "v1", "jobs", "Job")
LEASE = Resource("coordination.k8s.io", "v1", "leases", "Lease")
CRD = Resource(
    "apiextensions.k8s.io",
    "v1",
    "customresourcedefinitions",
    "CustomResourceDefinition",
    namespaced=False,
)

HELM_RELEASE = Resource("helm.toolkit.fluxcd.io", "v2", "helmreleases", "HelmRelease")
RELEASE_PROJECT = Resource(
    "helmrunner.io", "v1alpha1", "releaseprojects", "ReleaseProject", namespaced=False
)

SOURCE_GROUP = "source.toolkit.fluxcd.io"
BUCKET = Resource(SOURCE_GROUP, "v1", "buckets", "Bucket")
EXTERNAL_ARTIFACT = Resource(SOURCE_GROUP, "v1", "externalartifacts", "ExternalArtifact")
GIT_REPOSITORY = Resource(SOURCE_GROUP, "v1", "gitrepositories", "GitRepository")
HELM_CHART = Resource(SOURCE_GROUP, "v1", "helmcharts", "HelmChart")
HELM_REPOSITORY = Resource(SOURCE_GROUP, "v1", "helmrepositories", "HelmRepository")
OCI_REPOSITORY = Resource(SOURCE_GROUP, "v1", "ocirepositories", "OCIRepository")
