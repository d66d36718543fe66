"""The OCIRepository kind."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Model, Schema
from helmrunner.api.meta import KubeObject, LocalObjectReference
from helmrunner.api.resources import OCI_REPOSITORY
from helmrunner.api.sources.common import (
    CloudProvider,
    IdentityVerification,
    SourceSpec,
    SourceStatus,
    Timeout,
)


class OCIReference(Model):
    digest: str = ""
    """A manifest digest. Wins over semver and tag."""
    semver: str = ""
    """A version range, of which the highest tag is taken. Wins over tag."""
    semver_filter: str = ""
    """A regular expression that tags must match to count for semver."""
    tag: str = ""
    """A tag."""


class LayerSelector(Model):
    media_type: str = ""
    """The first layer of this media type is taken."""
    operation: Literal["extract", "copy"] | None = None
    """Unpack the layer (the default), or keep it as it is."""


class OCIVerification(IdentityVerification):
    trusted_root_secret_ref: LocalObjectReference | None = None
    """A Secret with the trusted_root.json of a private Sigstore."""


class OCIRepositorySpec(SourceSpec):
    url: Annotated[str, Schema(pattern=r"^oci://.*$")]
    """Address of the repository, without a tag."""
    ref: OCIReference | None = None
    """Which artifact to pull. Default: the tag latest."""
    layer_selector: LayerSelector | None = None
    """Which layer to use. Default: the first."""
    provider: CloudProvider = "generic"
    """The cloud whose identity logs in to the registry."""
    secret_ref: LocalObjectReference | None = None
    """A Secret of type kubernetes.io/dockerconfigjson."""
    verify: OCIVerification | None = None
    """Checks the artifact's signature."""
    service_account_name: str = ""
    """A ServiceAccount whose image pull secrets or cloud identity are used."""
    cert_secret_ref: LocalObjectReference | None = None
    """A Secret with ca.crt, and tls.crt and tls.key for a client certificate."""
    proxy_secret_ref: LocalObjectReference | None = None
    """A Secret with a proxy's address, username and password."""
    timeout: Timeout = "60s"
    """How long a pull may take."""
    ignore: str | None = None
    """Files to leave out, written like .gitignore."""
    insecure: bool = False
    """Reach the registry over plain HTTP."""


class OCIRepositoryStatus(SourceStatus):
    url: str = ""
    """Where to download the newest artifact. Prefer artifact.url."""
    observed_ignore: str | None = None
    """The spec.ignore that the artifact was made with."""
    observed_layer_selector: LayerSelector | None = None
    """The spec.layerSelector that the artifact was made with."""


class OCIRepository(KubeObject):
    """An artifact in an OCI registry, such as a chart."""

    resource = OCI_REPOSITORY
    spec: OCIRepositorySpec = Field(default_factory=lambda: OCIRepositorySpec(url="", interval=""))
    """What to pull and how to reach it."""
    status: OCIRepositoryStatus = Field(default_factory=OCIRepositoryStatus)
    """The outcome of the last pull."""
