"""The Bucket kind."""

from typing import Annotated, Literal

from pydantic import Field

from helmrunner.api.base import Model, Rule, Schema
from helmrunner.api.meta import KubeObject, LocalObjectReference
from helmrunner.api.resources import BUCKET
from helmrunner.api.sources.common import CloudProvider, SourceSpec, SourceStatus, Timeout


class TokenService(Model):
    provider: Literal["aws", "ldap"]
    """The kind of token service."""
    endpoint: Annotated[str, Schema(pattern=r"^(http|https)://.*$")]
    """Its address."""
    secret_ref: LocalObjectReference | None = None
    """A Secret with username and password. Only for ldap."""
    cert_secret_ref: LocalObjectReference | None = None
    """A Secret with ca.crt, and tls.crt and tls.key for a client certificate. Only for ldap."""


class BucketSpec(SourceSpec):
    rules = (
        Rule(
            "self.provider == 'aws' || self.provider == 'generic' || !has(self.sts)",
            "sts needs the provider aws or generic",
        ),
        Rule(
            "self.provider != 'aws' || !has(self.sts) || self.sts.provider == 'aws'",
            "with the provider aws, sts.provider must be aws",
        ),
        Rule(
            "self.provider != 'generic' || !has(self.sts) || self.sts.provider == 'ldap'",
            "with the provider generic, sts.provider must be ldap",
        ),
        Rule(
            "!has(self.sts) || self.sts.provider != 'aws' || !has(self.sts.secretRef)",
            "remove sts.secretRef: the sts.provider aws does not use it",
        ),
        Rule(
            "!has(self.sts) || self.sts.provider != 'aws' || !has(self.sts.certSecretRef)",
            "remove sts.certSecretRef: the sts.provider aws does not use it",
        ),
        Rule(
            "self.provider != 'generic' || !has(self.serviceAccountName)",
            "serviceAccountName needs the provider aws, azure or gcp",
        ),
        Rule(
            "!has(self.secretRef) || !has(self.serviceAccountName)",
            "set secretRef or serviceAccountName, not both",
        ),
    )

    provider: CloudProvider = "generic"
    """The storage service. generic is any that speaks S3."""
    bucket_name: str
    """Name of the bucket."""
    endpoint: str
    """Address of the storage service."""
    sts: TokenService | None = None
    """A service that issues temporary credentials."""
    insecure: bool = False
    """Reach the endpoint over plain HTTP."""
    region: str = ""
    """Region of the bucket."""
    prefix: str = ""
    """Fetch only the keys that start with this."""
    secret_ref: LocalObjectReference | None = None
    """A Secret with the credentials."""
    service_account_name: str = ""
    """A ServiceAccount whose cloud identity is used."""
    cert_secret_ref: LocalObjectReference | None = None
    """A Secret with ca.crt, and tls.crt and tls.key for a client certificate."""
    proxy_secret_ref: LocalObjectReference | None = None
    """A Secret with a proxy's address, username and password."""
    timeout: Timeout = "60s"
    """How long a fetch may take."""
    ignore: str | None = None
    """Files to leave out, written like .gitignore."""


class BucketStatus(SourceStatus):
    url: str = ""
    """Where to download the newest artifact. Prefer artifact.url."""
    observed_ignore: str | None = None
    """The spec.ignore that the artifact was made with."""


class Bucket(KubeObject):
    """The files in an object storage bucket."""

    resource = BUCKET
    spec: BucketSpec = Field(
        default_factory=lambda: BucketSpec(bucket_name="", endpoint="", interval="")
    )
    """Where the bucket is and how to reach it."""
    status: BucketStatus = Field(default_factory=BucketStatus)
    """The outcome of the last fetch."""
