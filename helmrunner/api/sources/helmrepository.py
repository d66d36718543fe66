"""The HelmRepository kind."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Duration, Model, Schema
from helmrunner.api.meta import KubeObject, LocalObjectReference
from helmrunner.api.resources import HELM_REPOSITORY
from helmrunner.api.sources.common import CloudProvider, SourceSpec, SourceStatus, Timeout


class NamespaceSelector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that the namespace must have."""


class AccessFrom(Model):
    namespace_selectors: list[NamespaceSelector]
    """The namespaces meant to have access."""


class HelmRepositorySpec(SourceSpec):
    url: Annotated[str, Schema(pattern=r"^(http|https|oci)://.*$")]
    """Address of the repository, without index.yaml."""
    type: Literal["default", "oci"] | None = None
    """Set oci for a registry. The default is an HTTP repository with an index."""
    interval: Duration = ""
    """How often to fetch the index. Default: 1m."""
    timeout: Timeout = ""
    """How long a download may take. Default: 60s."""
    secret_ref: LocalObjectReference | None = None
    """A Secret with username and password."""
    cert_secret_ref: LocalObjectReference | None = None
    """A Secret with ca.crt, and tls.crt and tls.key for a client certificate."""
    pass_credentials: bool = False
    """Send the credentials also to other hosts that the index names."""
    insecure: bool = False
    """Reach an OCI registry over plain HTTP."""
    provider: CloudProvider = "generic"
    """The cloud whose identity logs in to an OCI registry."""
    access_from: AccessFrom | None = None
    """Not enforced, here or in Flux."""


class HelmRepositoryStatus(SourceStatus):
    url: str = ""
    """Where to download the newest artifact. Prefer artifact.url."""


class HelmRepository(KubeObject):
    """A repository of Helm charts."""

    resource = HELM_REPOSITORY
    spec: HelmRepositorySpec = Field(default_factory=lambda: HelmRepositorySpec(url=""))
    """Where the repository is and how to reach it."""
    status: HelmRepositoryStatus = Field(default_factory=HelmRepositoryStatus)
    """The outcome of the last fetch."""
