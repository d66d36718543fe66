"""What the source kinds share."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Duration, Int64, Model, Schema, Time, empty_list
from helmrunner.api.meta import LocalObjectReference, ReconciledStatus

Timeout = Annotated[str, Schema(pattern=r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$")]
CloudProvider = Literal["generic", "aws", "azure", "gcp"]


class Artifact(Model):
    path: str
    """Where the file lies in the storage of the controller that made it."""
    url: str
    """Where to download the file."""
    revision: str
    """What the file was made from, such as a chart version or a commit."""
    digest: Annotated[str, Schema(pattern=r"^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$")]
    """Digest of the file, as <algorithm>:<checksum>."""
    last_update_time: Time
    """When the file last changed."""
    size: Int64 = 0
    """Size of the file in bytes."""
    metadata: dict[str, str] = Field(default_factory=dict)
    """Details from the origin, such as OCI annotations."""


class SourceSpec(Model):
    interval: Duration
    """How often to look for changes, such as 10m."""
    suspend: bool = False
    """Stop looking for changes. The current artifact stays in use."""


class SourceStatus(ReconciledStatus):
    artifact: Artifact | None = None
    """The result of the last successful fetch."""


class Verification(Model):
    provider: Annotated[Literal["cosign", "notation"], Schema(required=True)] = "cosign"
    """The tool that made the signature."""
    secret_ref: LocalObjectReference | None = None
    """A Secret with the trusted public keys."""


class OIDCIdentityMatch(Model):
    issuer: str
    """A regular expression for the OIDC issuer in the signing certificate."""
    subject: str
    """A regular expression for the identity in the signing certificate."""


class IdentityVerification(Verification):
    match_oidc_identity: list[OIDCIdentityMatch] = Field(default_factory=empty_list)
    """The signers to trust for a keyless signature. One match is enough."""
